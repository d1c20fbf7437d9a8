#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "text/marked_text.h"
#include "text/tokenizer/vocabulary.h"

namespace quern::tokenizer {

// Finds the control and user-defined tokens, which are cut out of a text before the rest is encoded.
class SpecialTokens {
 public:
  struct Match {
    size_t begin = 0;
    size_t end = 0;
    Token token = kNoToken;
  };

  // Which tokens are recognised. Each level includes those before it.
  enum class Level : uint8_t { kUserDefined, kControl, kLostMarkers };

  // `vocabulary` must outlive this object. Lost markers that `chat_template` spells out count as control tokens.
  SpecialTokens(const Vocabulary& vocabulary, std::string_view chat_template);

  // From left to right, the longest at each place. Markers and control tokens cannot overlap a literal range.
  std::vector<Match> find_all(std::string_view text, std::span<const MarkedText::Range> literal, Level level) const;

 private:
  struct Entry {
    std::string_view text;
    Token token;
    Level level;
    bool is_text;  // and so may overlap a literal range
  };

  const Entry* longest_prefix(std::string_view text, size_t before_literal, Level level) const;

  std::vector<Entry> entries_;  // sorted by text
  std::array<bool, 256> is_first_byte_{};
};

}  // namespace quern::tokenizer
