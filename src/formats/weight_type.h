#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace quern {

// Numbered as in GGUF. A value read from a file may be none of these; see `find_type`.
enum class WeightType : uint32_t {
  kF32 = 0,
  kF16 = 1,
  kQ4_0 = 2,
  kQ4_1 = 3,
  kQ5_0 = 6,
  kQ5_1 = 7,
  kQ8_0 = 8,
  kQ2_K = 10,
  kQ3_K = 11,
  kQ4_K = 12,
  kQ5_K = 13,
  kQ6_K = 14,
  kIQ2_XXS = 16,
  kIQ2_XS = 17,
  kIQ3_XXS = 18,
  kIQ1_S = 19,
  kIQ4_NL = 20,
  kIQ3_S = 21,
  kIQ2_S = 22,
  kIQ4_XS = 23,
  kIQ1_M = 29,
  kBF16 = 30,
  kTQ1_0 = 34,
  kTQ2_0 = 35,
  kMXFP4 = 39,
  kNVFP4 = 40,
  kQ1_0 = 41,
  kQ2_0 = 42,
};

struct TypeInfo {
  WeightType type;
  std::string_view name;
  int block_weights;
  int block_bytes;
  // Expands one block to `block_weights` floats. Null for a type whose size is known but which cannot be run.
  void (*decode)(const uint8_t* block, float* out);

  int64_t bytes(int64_t weights) const { return weights / block_weights * block_bytes; }
};

// Every type that GGUF defines for tensors.
std::span<const TypeInfo> all_types();
// Null if GGUF defines no such type.
const TypeInfo* find_type(WeightType type);
const TypeInfo& type_info(WeightType type);

// Expands `out.size()` weights, a whole number of blocks.
void decode_weights(WeightType type, const uint8_t* data, std::span<float> out);

}  // namespace quern
