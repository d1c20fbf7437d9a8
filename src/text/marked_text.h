#pragma once

#include <string>
#include <vector>

namespace quern {

// A rendered prompt that remembers which of its bytes came from messages, tools and other outside data. Special tokens
// are recognised only in the rest, so that pasted text cannot end a turn.
struct MarkedText {
  struct Range {
    size_t begin = 0;
    size_t end = 0;
    bool operator==(const Range&) const = default;
  };

  std::string text;
  std::vector<Range> literal;  // in order, not empty, not overlapping
};

}  // namespace quern
