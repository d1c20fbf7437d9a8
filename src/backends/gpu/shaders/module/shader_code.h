// The shaders in the folder `generated`, by the names of their files. cmake/shader_modules.cmake writes these
// functions.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace quern::gpu {

std::span<const uint32_t> spirv_of(std::string_view shader);
const char* metal_of(std::string_view shader);

}  // namespace quern::gpu
