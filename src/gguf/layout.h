// Constants of the container that the reader and the writer share.
//
//   "GGUF" | u32 version | u64 tensors | u64 keys | keys | tensor records | padding | tensor data
#pragma once

#include <cstdint>
#include <string_view>
#include <variant>

#include "gguf/metadata.h"

namespace quern::gguf {

inline constexpr std::string_view kMagic = "GGUF";
inline constexpr uint32_t kVersion = 3;
inline constexpr int64_t kDefaultAlignment = 32;

inline constexpr uint32_t kArrayType = 9;
inline constexpr size_t kScalarKinds = std::variant_size_v<Value> / 2;

// The type number of the scalar that stands at `index` in Value.
constexpr uint32_t scalar_type(size_t index) { return index < kArrayType ? index : index + 1; }

}  // namespace quern::gguf
