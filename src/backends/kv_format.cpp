#include "backends/kv_format.h"

#include <algorithm>

#include "program/program.h"

namespace quern {

WeightType stored_key_type(const KvCache& cache, WeightType asked) {
  return cache.value_width == 0 ? WeightType::kF16 : asked;
}

int key_hadamard_block(const KvCache& cache) {
  const int widths = cache.key_width | (cache.values_in_keys ? cache.value_width : 0);
  return widths & -widths;
}

int value_hadamard_block(const KvCache& cache) {
  return cache.values_in_keys ? key_hadamard_block(cache) : std::min(cache.value_width & -cache.value_width, 64);
}

}  // namespace quern
