#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace quern::tokenizer {

// SentencePiece's normalization rules. They are stored as the size in bytes of a double-array trie, its 32-bit units,
// and then the replacements, each ended by a zero byte.
class CharacterMap {
 public:
  // With no bytes, there are no rules.
  explicit CharacterMap(std::span<const uint8_t> stored);

  // Applies the longest rule at each place. A byte that is not valid UTF-8 becomes U+FFFD.
  std::string apply(std::string_view text) const;

 private:
  struct Match {
    size_t length = 0;
    std::string_view replacement;
  };

  Match longest_match(std::string_view text) const;
  uint32_t unit(size_t index) const { return index < units_.size() ? units_[index] : 1U << 31; }

  std::vector<uint32_t> units_;
  std::string replacements_;
};

}  // namespace quern::tokenizer
