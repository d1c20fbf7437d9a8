#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

namespace quern {

// An index into a model's vocabulary.
using Token = int32_t;

// The number of leading tokens that are equal.
inline int common_prefix_length(std::span<const Token> a, std::span<const Token> b) {
  return static_cast<int>(std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin());
}

}  // namespace quern
