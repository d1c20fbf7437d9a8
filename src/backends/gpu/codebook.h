// The codebooks of the formats below four bits, as the kernels read them; see layouts.h.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "formats/weight_type.h"

namespace quern::gpu {

// An entry is a nibble for each of 4 or 8 columns, the first in the lowest bits.
struct Codebook {
  std::vector<uint16_t> table;  // as CodeTables::codebook
  std::unordered_map<uint32_t, uint16_t> index_of_entry;
};

// Null for a type that has none.
const Codebook* codebook_of(WeightType type);

}  // namespace quern::gpu
