#include "backends/cpu/kv_pages.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "base/half.h"

namespace quern::cpu {
namespace {

// Codes and scales both go `stride` elements apart.
void round_to_bytes(const float* in, int count, int8_t* codes, uint16_t* scales, int stride) {
  constexpr float kMaxF16 = 65504;
  constexpr float kRounder = 0x1.8p23F;  // leaves the nearest whole number in the low bits of a sum
  for (int first = 0; first < count; first += kKvBlock, scales += stride) {
    const int end = std::min(first + kKvBlock, count);
    uint32_t top = 0;  // as bits, so that NaN is the largest and is not lost
    for (int i = first; i < end; ++i) top = std::max(top, std::bit_cast<uint32_t>(in[i]) & 0x7FFFFFFF);
    const auto largest = std::bit_cast<float>(top);
    *scales = float_to_f16(std::min(largest / 127, kMaxF16) + largest * 0);  // infinity becomes NaN too
    const float factor = largest > 1e-30F ? 127 / largest : 0;
    for (int i = first; i < end; ++i)
      codes[i * stride] = static_cast<int8_t>(std::bit_cast<uint32_t>(in[i] * factor + kRounder));
  }
}

}  // namespace

KvPages::KvPages(const KvCache& cache, const Capacity& capacity, const Kernels& kernels, StateMemory& memory)
    : kernels_(kernels),
      memory_(memory),
      pool_(cache.windowed ? Pool::kWindowPages : Pool::kPages),
      sparse_(cache.is_sparse()),
      stride_(std::max(cache.stride, 1)) {
  const WeightType key_type = stored_key_type(cache, capacity.key_type);
  const int whole_vectors = round_up(cache.value_width, 16);
  values_ = part_of(cache.values_in_keys ? key_type : capacity.value_type, cache.value_width, whole_vectors,
                    value_hadamard_block(cache));
  const int least_key_width = sparse_ ? round_up(cache.key_width, 16) : cache.values_in_keys ? whole_vectors : 0;
  keys_ = part_of(key_type, cache.key_width, least_key_width, key_hadamard_block(cache));
  if (cache.values_in_keys) values_.bytes = 0;
  offset_ = memory.claim(pool_, cache.heads * (keys_.bytes + values_.bytes));
}

KvPages::Part KvPages::part_of(WeightType type, int width, int least_width, int hadamard_block) const {
  if (type != WeightType::kF16 && type != WeightType::kQ8_0 && type != WeightType::kQ4_0)
    fail("keys and values can be kept as F16, Q8_0 or Q4_0, not as {}", type_info(type).name);
  const int bits = type == WeightType::kF16 ? 16 : type == WeightType::kQ8_0 ? 8 : 4;
  const int padded = round_up(std::max(width, least_width), bits == 4 ? kKvBlock : 1);
  Part part = {type, width, padded, hadamard_block, padded * bits / 8};
  part.code_bytes = page_entries() * part.row_bytes;
  part.bytes = part.code_bytes + int64_t{2} * page_entries() * part.row_scales();
  return part;
}

void KvPages::transform(const Part& part, float* head) const {
  if (part.type == WeightType::kQ4_0) kernels_.hadamard(head, part.width, part.hadamard_block);
}

void KvPages::store(const Span& span, int head, int position, float* key, float* value, uint16_t* spare) const {
  const auto finished = [&](const Part& part, float* features) {
    transform(part, features);
    std::fill(features + part.width, features + part.padded_width, 0.0F);
    return features;
  };
  const int token = index_in_page(position);
  if (sparse_) {
    store_row(keys_, keys(span, head, position), token, finished(keys_, key));
  } else {
    store_key(keys(span, head, position), token, finished(keys_, key), spare);
  }
  if (values_.bytes > 0) store_row(values_, values(span, head, position), token, finished(values_, value));
}

void KvPages::store_key(uint8_t* page, int token, const float* key, uint16_t* spare) const {
  const int width = keys_.padded_width;
  const auto scatter = [](const auto* from, int count, auto* column) {
    for (int i = 0; i < count; ++i) column[i * kPageTokens] = from[i];
  };
  if (keys_.type == WeightType::kF16) {
    kernels_.to_f16(key, width, spare);
    return scatter(spare, width, reinterpret_cast<uint16_t*>(page) + token);
  }
  int8_t* codes = reinterpret_cast<int8_t*>(page) + token;
  uint16_t* scales = reinterpret_cast<uint16_t*>(page + keys_.code_bytes) + token;
  if (keys_.type == WeightType::kQ8_0) return round_to_bytes(key, width, codes, scales, kPageTokens);
  auto* spare_codes = reinterpret_cast<int8_t*>(spare + width / kKvBlock);
  kernels_.to_q4(key, width, spare_codes, spare);
  scatter(spare_codes, width / 2, codes);
  scatter(spare, width / kKvBlock, scales);
}

void KvPages::store_row(const Part& part, uint8_t* page, int token, const float* row) const {
  const int width = part.padded_width;
  if (part.type == WeightType::kF16)
    return kernels_.to_f16(row, width, reinterpret_cast<uint16_t*>(page) + token * width);
  int8_t* codes = reinterpret_cast<int8_t*>(page) + token * part.row_bytes;
  uint16_t* scales = reinterpret_cast<uint16_t*>(page + part.code_bytes) + token * part.row_scales();
  if (part.type == WeightType::kQ8_0) return round_to_bytes(row, width, codes, scales, 1);
  kernels_.to_q4(row, width, codes, scales);
}

void KvPages::expand_keys(const uint8_t* keys, float* out) const {
  const auto expand = keys_.type == WeightType::kQ8_0 ? kernels_.expand_keys : kernels_.expand_q4_keys;
  expand(reinterpret_cast<const int8_t*>(keys), reinterpret_cast<const uint16_t*>(keys + keys_.code_bytes),
         keys_.padded_width, out);
}

void KvPages::expand_rows(const Part& part, const uint8_t* codes, const uint8_t* scales, int tokens, float* out) const {
  const auto expand = part.type == WeightType::kQ8_0 ? kernels_.expand_values : kernels_.expand_q4_values;
  expand(reinterpret_cast<const int8_t*>(codes), reinterpret_cast<const uint16_t*>(scales), part.padded_width, tokens,
         out);
}

}  // namespace quern::cpu
