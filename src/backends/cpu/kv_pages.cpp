#include "backends/cpu/kv_pages.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/half.h"

namespace quern::cpu {
namespace {

constexpr int kBlock = 32;

bool holds_bytes(WeightType type) {
  if (type != WeightType::kF16 && type != WeightType::kQ8_0)
    fail("keys and values can be kept as F16 or Q8_0, not as {}", type_info(type).name);
  return type == WeightType::kQ8_0;
}

int64_t page_bytes(int width, bool bytes) {
  return kPageTokens * (bytes ? width + 2 * ceil_div(width, kBlock) : 2 * width);
}

// Codes and scales both go `stride` elements apart.
void round_to_bytes(const float* in, int count, int8_t* codes, uint16_t* scales, int stride) {
  constexpr float kMaxF16 = 65504;
  constexpr float kRounder = 0x1.8p23F;  // leaves the nearest whole number in the low bits of a sum
  for (int first = 0; first < count; first += kBlock, scales += stride) {
    const int end = std::min(first + kBlock, count);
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
      byte_keys_(holds_bytes(capacity.key_type)),
      byte_values_(holds_bytes(capacity.value_type)),
      key_width_(cache.key_width),
      value_width_(round_up(cache.value_width, 16)),
      key_bytes_(page_bytes(key_width_, byte_keys_)),
      value_bytes_(page_bytes(value_width_, byte_values_)),
      offset_(memory.claim(pool_, cache.heads * (key_bytes_ + value_bytes_))) {}

void KvPages::store(const Span& span, int head, int position, const float* key, const float* value,
                    uint16_t* spare) const {
  const int token = position % kPageTokens;
  uint8_t* page = keys(span, head, position);
  if (byte_keys_) {
    round_to_bytes(key, key_width_, reinterpret_cast<int8_t*>(page) + token,
                   reinterpret_cast<uint16_t*>(page + key_width_ * kPageTokens) + token, kPageTokens);
  } else {
    kernels_.to_f16(key, key_width_, spare);
    uint16_t* column = reinterpret_cast<uint16_t*>(page) + token;
    for (int i = 0; i < key_width_; ++i) column[i * kPageTokens] = spare[i];
  }
  page += key_bytes_;
  if (byte_values_) {
    uint16_t* scales =
        reinterpret_cast<uint16_t*>(page + value_width_ * kPageTokens) + token * ceil_div(value_width_, kBlock);
    round_to_bytes(value, value_width_, reinterpret_cast<int8_t*>(page) + token * value_width_, scales, 1);
  } else {
    kernels_.to_f16(value, value_width_, reinterpret_cast<uint16_t*>(page) + token * value_width_);
  }
}

void KvPages::expand_keys(const uint8_t* keys, float* out) const {
  kernels_.expand_keys(reinterpret_cast<const int8_t*>(keys),
                       reinterpret_cast<const uint16_t*>(keys + key_width_ * kPageTokens), key_width_, out);
}

void KvPages::expand_values(const uint8_t* values, int tokens, float* out) const {
  kernels_.expand_values(reinterpret_cast<const int8_t*>(values),
                         reinterpret_cast<const uint16_t*>(values + value_width_ * kPageTokens), value_width_, tokens,
                         out);
}

}  // namespace quern::cpu
