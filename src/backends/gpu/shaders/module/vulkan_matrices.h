// VK_KHR_cooperative_matrix. Its two structs are declared here, since Debian 12's headers are older than it.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <vulkan/vulkan_raii.hpp>

#include "backends/gpu/shaders/module/dispatches.h"

namespace quern::gpu {

inline constexpr const char* kMatrixExtension = "VK_KHR_cooperative_matrix";

struct MatrixFeatures {
  uint32_t type = 1000506000;
  void* next = nullptr;
  vk::Bool32 matrices = VK_FALSE;
  vk::Bool32 robust_access = VK_FALSE;
};

struct MatrixProperties {
  uint32_t type = 1000506001;
  void* next = nullptr;
  int rows = 0;
  int columns = 0;
  int depth = 0;
  std::array<uint32_t, 4> component_types = {};  // of A, B, C and the result
  vk::Bool32 saturates = VK_FALSE;
  uint32_t scope = 0;
};

// The largest usable instruction for signed bytes, if there is one.
inline std::optional<MatrixShape> best_matrix_shape(const vk::raii::Instance& instance,
                                                    const vk::raii::PhysicalDevice& physical, int lanes) {
  constexpr std::array<uint32_t, 4> kBytesToIntegers = {3, 3, 5, 5};
  constexpr uint32_t kSubgroupScope = 3;
  const auto name_of = [](const vk::ExtensionProperties& one) { return std::string_view(one.extensionName.data()); };
  if (std::getenv("GGML_VK_DISABLE_COOPMAT") != nullptr ||
      std::ranges::count(physical.enumerateDeviceExtensionProperties(), kMatrixExtension, name_of) == 0) {
    return std::nullopt;
  }
  const auto list = reinterpret_cast<VkResult (*)(VkPhysicalDevice, uint32_t*, MatrixProperties*)>(
      instance.getProcAddr("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  uint32_t count = 0;
  if (list == nullptr || list(*physical, &count, nullptr) != VK_SUCCESS) return std::nullopt;
  std::vector<MatrixProperties> offers(count);
  list(*physical, &count, offers.data());

  const auto size_of = [](const MatrixShape& shape) { return shape.rows * shape.tokens * shape.depth; };
  std::optional<MatrixShape> best;
  for (const MatrixProperties& offer : offers) {
    const MatrixShape shape = {offer.rows, offer.columns, offer.depth, lanes};
    if (offer.component_types == kBytesToIntegers && offer.saturates == VK_FALSE && offer.scope == kSubgroupScope &&
        shape.is_usable() && (!best || size_of(shape) > size_of(*best))) {
      best = shape;
    }
  }
  return best;
}

}  // namespace quern::gpu
