#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace quern::gpu {

// The code of a shader in the folder `generated`, by its file's name. cmake/vulkan_module.cmake writes this function.
std::span<const uint32_t> spirv_of(std::string_view shader);

}  // namespace quern::gpu
