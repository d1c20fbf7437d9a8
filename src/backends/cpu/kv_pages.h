// Where one cache's keys and values lie in a page. Each head has its keys, then its values:
//
//     F16    keys [feature][token]
//            values [token][feature]
//     Q8_0   keys [feature][token], scales [feature / 32][token]
//            values [token][feature], scales [token][feature / 32]
//
// Keys are transposed so that a vector holds one feature of many tokens. Values are padded to a multiple of 16
// features.
#pragma once

#include "backends/cpu/kernels.h"
#include "backends/cpu/state_memory.h"

namespace quern::cpu {

class KvPages {
 public:
  KvPages(const KvCache& cache, const Capacity& capacity, const Kernels& kernels, StateMemory& memory);

  int padded_value_width() const { return value_width_; }
  bool keys_are_f16() const { return !byte_keys_; }
  bool values_are_f16() const { return !byte_values_; }
  int64_t bytes_per_token() const { return (key_bytes_ + value_bytes_) / kPageTokens; }  // of one head

  // One head's keys or values in the page that holds `position`.
  uint8_t* keys(const Span& span, int head, int position) const {
    const auto& pages = pool_ == Pool::kPages ? span.pages : span.window_pages;
    return memory_.state_block(pool_, pages[position / kPageTokens]) + offset_ + head * (key_bytes_ + value_bytes_);
  }
  uint8_t* values(const Span& span, int head, int position) const { return keys(span, head, position) + key_bytes_; }

  // `value` has the padded width. `spare` is scratch for as many F16 values as the wider of the two has floats.
  void store(const Span& span, int head, int position, const float* key, const float* value, uint16_t* spare) const;

  // Dequantize a Q8_0 page, keeping its order.
  void expand_keys(const uint8_t* keys, float* out) const;
  void expand_values(const uint8_t* values, int tokens, float* out) const;

 private:
  const Kernels& kernels_;
  const StateMemory& memory_;
  Pool pool_;
  bool byte_keys_;
  bool byte_values_;
  int key_width_;
  int value_width_;
  int64_t key_bytes_;
  int64_t value_bytes_;
  int64_t offset_;
};

}  // namespace quern::cpu
