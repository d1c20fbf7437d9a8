#include "text/tokenizer/character_map.h"

#include "base/bits.h"
#include "base/error.h"
#include "text/utf8.h"

namespace quern::tokenizer {
namespace {

// Real rules have a few characters. The limit keeps a trie with a cycle from taking quadratic time.
constexpr size_t kLongestRule = 64;

// A unit is a value if its top bit is set. Otherwise it has a byte, a bit for "a rule ends here", and its children's
// offset, which bit 9 widens.
constexpr uint32_t kIsValue = 1U << 31;
constexpr uint32_t kEndsRule = 1U << 8;
uint32_t label_of(uint32_t unit) { return unit & (kIsValue | 0xFF); }
uint32_t offset_of(uint32_t unit) { return unit >> 10 << ((unit & 1U << 9) != 0 ? 8 : 0); }

}  // namespace

CharacterMap::CharacterMap(std::span<const uint8_t> stored) {
  if (stored.empty()) return;
  const size_t end = 4 + (stored.size() < 4 ? 0 : size_t{read_as<uint32_t>(stored.data())});
  if (end > stored.size()) fail("tokenizer.ggml.precompiled_charsmap is cut off");
  for (size_t at = 4; at + 4 <= end; at += 4) units_.push_back(read_as<uint32_t>(&stored[at]));
  replacements_.assign(stored.begin() + static_cast<int64_t>(end), stored.end());
}

CharacterMap::Match CharacterMap::longest_match(std::string_view text) const {
  Match match;
  size_t node = offset_of(unit(0));
  for (size_t at = 0; at < std::min(text.size(), kLongestRule); ++at) {
    const auto byte = static_cast<uint8_t>(text[at]);
    const uint32_t child = unit(node ^= byte);
    if (byte == 0 || label_of(child) != byte) break;
    node ^= offset_of(child);
    const size_t start = unit(node) & ~kIsValue;
    if ((child & kEndsRule) != 0 && start < replacements_.size()) match = {at + 1, &replacements_[start]};
  }
  return match;
}

std::string CharacterMap::apply(std::string_view text) const {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    Match match = longest_match(text);
    if (match.length == 0) {
      const Utf8Char next = first_char(text);
      match = {next.length, next.valid() ? text.substr(0, next.length) : "\uFFFD"};
    }
    result += match.replacement;
    text.remove_prefix(match.length);
  }
  return result;
}

}  // namespace quern::tokenizer
