#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/token.h"

namespace quern {

// Positions in one page of keys and values. A page holds them for every layer.
inline constexpr int kPageTokens = 64;

// Consecutive tokens of one sequence. A piece of a prompt and a decoded token differ only in `tokens`.
struct Span {
  int position = 0;  // of the first token
  int tokens = 0;
  int outputs = 0;                 // logits are wanted for this many tokens at the span's end
  std::span<const int32_t> pages;  // position p lies in page pages[p / kPageTokens]
};

struct Copy {
  int32_t from = 0;
  int32_t to = 0;
};

// All that varies from one pass over the weights to the next.
struct Step {
  std::vector<Copy> page_copies;  // done first
  std::vector<Token> tokens;      // those of all spans, in order
  std::vector<Span> spans;
};

}  // namespace quern
