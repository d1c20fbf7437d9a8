// How GGUF reorders the rows or columns of some matrices.
#pragma once

#include "convert/stream.h"

namespace quern::convert {

// Shuffles the two halves of each head together, so that RoPE's pairs become adjacent.
inline Order interleaved(int64_t head) {
  return [head](int64_t row) { return row / head * head + row % head / 2 + row % 2 * (head / 2); };
}

// Transformers groups the delta rule's value heads by key head; GGUF interleaves them. The value heads have `each`
// entries, and follow `start` others.
inline Order interleaved_values(int64_t key_heads, int64_t value_heads, int64_t each, int64_t start = 0) {
  return [=](int64_t at) {
    if (at < start) return at;
    const int64_t head = (at - start) / each;
    return start + (head % key_heads * (value_heads / key_heads) + head / key_heads) * each + (at - start) % each;
  };
}

}  // namespace quern::convert
