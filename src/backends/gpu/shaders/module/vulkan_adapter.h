// Finds Vulkan's devices, and opens one with all that the shaders need.
#pragma once

#include <algorithm>
#include <stdexcept>
#include <string>
#include <vector>
#include <vulkan/vulkan_raii.hpp>

#include "backends/gpu/arguments.h"
#include "backends/gpu/shaders/module/vulkan_matrices.h"

namespace quern::gpu {

enum class AdapterKind { kDiscrete, kOtherHardware, kSoftware };

inline AdapterKind kind_of(const vk::raii::PhysicalDevice& adapter) {
  const vk::PhysicalDeviceType type = adapter.getProperties().deviceType;
  if (type == vk::PhysicalDeviceType::eDiscreteGpu) return AdapterKind::kDiscrete;
  return type == vk::PhysicalDeviceType::eCpu ? AdapterKind::kSoftware : AdapterKind::kOtherHardware;
}

struct Drivers {
  vk::raii::Context context;
  vk::ApplicationInfo application = {"Quern", 0, nullptr, 0, VK_API_VERSION_1_3};
  vk::raii::Instance instance = {context, vk::InstanceCreateInfo({}, &application)};
  std::vector<vk::raii::PhysicalDevice> adapters;  // by kind

  Drivers() {
    for (const AdapterKind kind : {AdapterKind::kDiscrete, AdapterKind::kOtherHardware, AdapterKind::kSoftware}) {
      for (vk::raii::PhysicalDevice& adapter : instance.enumeratePhysicalDevices()) {
        if (kind_of(adapter) == kind) adapters.push_back(std::move(adapter));
      }
    }
  }
};

// They are never destroyed, since drivers do not all survive that while the process ends.
inline const Drivers& drivers() {
  static const Drivers* const found = new Drivers;
  return *found;
}
inline const std::vector<vk::raii::PhysicalDevice>& adapters() { return drivers().adapters; }

class Adapter {
 public:
  // Throws, naming it, if the device lacks something.
  explicit Adapter(const vk::raii::PhysicalDevice& own) : physical(own), name(own.getProperties().deviceName.data()) {
    require(physical.getProperties().apiVersion >= VK_API_VERSION_1_3, "Vulkan 1.3; a newer driver may have it");
    read_properties();
    const std::vector<vk::QueueFamilyProperties> families = physical.getQueueFamilyProperties();
    const auto computes = [](const auto& family) { return bool{family.queueFlags & vk::QueueFlagBits::eCompute}; };
    queue_family = std::ranges::find_if(families, computes) - families.begin();
    require(queue_family < families.size(), "a compute queue");

    const float priority = 1;
    const vk::DeviceQueueCreateInfo queue({}, queue_family, 1, &priority);
    Features features = needed_features();
    MatrixFeatures with_matrices = {.next = &features.get<vk::PhysicalDeviceFeatures2>(), .matrices = VK_TRUE};
    vk::DeviceCreateInfo info({}, queue);
    if (matrices) info.setPEnabledExtensionNames(kMatrixExtension);
    device = vk::raii::Device(physical, info.setPNext(matrices ? &with_matrices : with_matrices.next));
  }

  const vk::raii::PhysicalDevice& physical;
  const std::string name;
  vk::raii::Device device = nullptr;
  uint32_t queue_family = 0;
  uint32_t subgroup_size = 0;  // to ask for; 0 if there is no choice
  int64_t max_allocation = 0;
  std::optional<MatrixShape> matrices;

 private:
  using Features = vk::StructureChain<vk::PhysicalDeviceFeatures2, vk::PhysicalDeviceVulkan11Features,
                                      vk::PhysicalDeviceVulkan12Features, vk::PhysicalDeviceVulkan13Features>;

  void require(bool has, const std::string& what) const {
    if (!has) throw std::runtime_error(name + " lacks " + what);
  }

  void read_properties() {
    const auto all = physical.getProperties2<vk::PhysicalDeviceProperties2, vk::PhysicalDeviceVulkan11Properties,
                                             vk::PhysicalDeviceVulkan13Properties>();
    const vk::PhysicalDeviceLimits& limits = all.get<vk::PhysicalDeviceProperties2>().properties.limits;
    const auto& older = all.get<vk::PhysicalDeviceVulkan11Properties>();
    const auto& newer = all.get<vk::PhysicalDeviceVulkan13Properties>();
    require(limits.maxComputeWorkGroupSize[0] >= kBlockThreads, "workgroups of 256 threads");
    require(limits.maxComputeSharedMemorySize >= 32 << 10, "32 KiB of shared memory");
    const vk::SubgroupFeatureFlags operations =
        vk::SubgroupFeatureFlagBits::eArithmetic | vk::SubgroupFeatureFlagBits::eShuffle;
    require((older.subgroupSupportedOperations & operations) == operations, "sums and shuffles in subgroups");
    const bool chooses = newer.minSubgroupSize < newer.maxSubgroupSize &&
                         bool{newer.requiredSubgroupSizeStages & vk::ShaderStageFlagBits::eCompute};
    subgroup_size = chooses ? std::clamp(32U, newer.minSubgroupSize, newer.maxSubgroupSize) : 0;
    const uint32_t lanes = chooses ? subgroup_size : older.subgroupSize;
    require(lanes >= 4 && lanes <= 64, "subgroups of 4 to 64 lanes");
    max_allocation = std::min<uint64_t>({older.maxMemoryAllocationSize, newer.maxBufferSize, uint64_t{1} << 62});
    // Mesa's software driver offers matrices at every width, and gets them right at one.
    if (kind_of(physical) != AdapterKind::kSoftware || lanes == 8)
      matrices = best_matrix_shape(drivers().instance, physical, lanes);
  }

  Features needed_features() const {
    using Core = vk::PhysicalDeviceFeatures;
    using V11 = vk::PhysicalDeviceVulkan11Features;
    using V12 = vk::PhysicalDeviceVulkan12Features;
    using V13 = vk::PhysicalDeviceVulkan13Features;
    const Features offered = physical.getFeatures2<vk::PhysicalDeviceFeatures2, V11, V12, V13>();
    Features needed;
    const auto need = [&]<class Set>(vk::Bool32 Set::* feature, const char* what) {
      if constexpr (std::is_same_v<Set, Core>) {
        require(offered.get<vk::PhysicalDeviceFeatures2>().features.*feature != 0, what);
        needed.get<vk::PhysicalDeviceFeatures2>().features.*feature = VK_TRUE;
      } else {
        require(offered.get<Set>().*feature != 0, what);
        needed.get<Set>().*feature = VK_TRUE;
      }
    };
    need(&Core::shaderInt64, "64-bit integers");
    need(&Core::shaderInt16, "16-bit integers");
    need(&V11::storageBuffer16BitAccess, "16-bit storage");
    need(&V12::shaderInt8, "8-bit integers");
    need(&V12::storageBuffer8BitAccess, "8-bit storage");
    need(&V12::bufferDeviceAddress, "device addresses");
    need(&V12::scalarBlockLayout, "the scalar block layout");
    need(&V13::shaderIntegerDotProduct, "integer dot products");
    need(&V13::subgroupSizeControl, "control of the subgroup size");
    need(&V13::computeFullSubgroups, "full subgroups");
    if (matrices) {
      need(&V12::vulkanMemoryModel, "Vulkan's memory model");
      need(&V12::vulkanMemoryModelDeviceScope, "Vulkan's memory model");
    }
    return needed;
  }
};

}  // namespace quern::gpu
