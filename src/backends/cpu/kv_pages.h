// Where one cache's keys and values lie in a page. Each head has its keys, then its values:
//
//     F16    keys [feature][token]
//            values [token][feature]
//     Q8_0   keys [feature][token], scales [feature / 32][token]
//            values [token][feature], scales [token][feature / 32]
//     Q4_0   the same, but a byte has feature i of a block of 32 in its low half, and feature i + 16 in its high half
//
// Keys are transposed so that a vector holds one feature of many tokens. Values are padded to a multiple of 16
// features, and both to whole blocks in Q4_0. Values that lie in the keys take no room.
//
// A sparse cache lays out its keys like values, so that one entry is read from a few cache lines. A page has the
// entries whose last positions lie in it.
#pragma once

#include "backends/cpu/kernels.h"
#include "backends/cpu/state_memory.h"

namespace quern::cpu {

class KvPages {
 public:
  // The keys or the values of one head.
  struct Part {
    WeightType type;
    int width;
    int padded_width;
    int hadamard_block;
    int64_t row_bytes = 0;   // the codes of one token
    int64_t code_bytes = 0;  // where its scales begin
    int64_t bytes = 0;

    int row_scales() const { return type == WeightType::kF16 ? 0 : ceil_div(padded_width, kKvBlock); }
  };

  KvPages(const KvCache& cache, const Capacity& capacity, const Kernels& kernels, StateMemory& memory);

  const Part& key_part() const { return keys_; }
  const Part& value_part() const { return values_; }
  int page_entries() const { return ceil_div(kPageTokens, stride_); }
  int index_in_page(int position) const { return position % kPageTokens / stride_; }

  int padded_key_width() const { return keys_.padded_width; }
  int padded_value_width() const { return values_.padded_width; }
  bool keys_are_f16() const { return keys_.type == WeightType::kF16; }
  bool values_are_f16() const { return values_.type == WeightType::kF16; }
  // Of one head in one page.
  int64_t key_bytes() const { return keys_.bytes; }
  int64_t value_bytes() const { return values_.bytes; }

  // One head's keys or values in the page that holds `position`.
  uint8_t* keys(const Span& span, int head, int position) const {
    const auto& pages = pool_ == Pool::kPages ? span.pages : span.window_pages;
    return memory_.state_block(pool_, pages[position / kPageTokens]) + offset_ + head * (keys_.bytes + values_.bytes);
  }
  uint8_t* values(const Span& span, int head, int position) const { return keys(span, head, position) + keys_.bytes; }

  // `key` and `value` have room for their padded widths, and are overwritten. `spare` has room for a padded key in F16.
  void store(const Span& span, int head, int position, float* key, float* value, uint16_t* spare) const;

  // Dequantize a page, keeping its order and its padding.
  void expand_keys(const uint8_t* keys, float* out) const;
  void expand_values(const uint8_t* values, int tokens, float* out) const {
    expand_rows(values_, values, values + values_.code_bytes, tokens, out);
  }
  void expand_rows(const Part& part, const uint8_t* codes, const uint8_t* scales, int tokens, float* out) const;

  // Q4_0 pages hold transformed heads. A query is transformed likewise, and its result back again.
  void transform_like_keys(float* head) const { transform(keys_, head); }
  void transform_like_values(float* head) const { transform(values_, head); }

 private:
  Part part_of(WeightType type, int width, int least_width, int hadamard_block) const;
  void transform(const Part& part, float* head) const;
  void store_key(uint8_t* page, int token, const float* key, uint16_t* spare) const;
  void store_row(const Part& part, uint8_t* page, int token, const float* row) const;

  const Kernels& kernels_;
  const StateMemory& memory_;
  Pool pool_;
  bool sparse_;
  int stride_;  // positions from one entry to the next
  Part keys_;
  Part values_;
  int64_t offset_;
};

}  // namespace quern::cpu
