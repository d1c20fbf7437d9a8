#include "text/tokenizer/special_tokens.h"

#include <algorithm>
#include <tuple>
#include <unordered_set>

namespace quern::tokenizer {
namespace {

// Each innermost <...> and [...].
std::unordered_set<std::string_view> bracketed_in(std::string_view text) {
  std::unordered_set<std::string_view> found;
  size_t open = text.size();
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '<' || text[at] == '[') open = at;
    if (open < at && (text[at] == '>' || text[at] == ']')) {
      found.insert(text.substr(open, at + 1 - open));
      open = text.size();
    }
  }
  return found;
}

}  // namespace

SpecialTokens::SpecialTokens(const Vocabulary& vocabulary, std::string_view chat_template) {
  const auto in_template = bracketed_in(chat_template);
  for (Token token = 0; token < vocabulary.size(); ++token) {
    const Kind kind = vocabulary.kind(token);
    const std::string_view text = vocabulary.piece(token);
    Level level = kind == Kind::kControl ? Level::kControl : Level::kUserDefined;
    if (vocabulary.is_lost_marker(token)) {
      level = in_template.contains(text) ? Level::kControl : Level::kLostMarkers;
    } else if (text.empty() || (kind != Kind::kAdded && kind != Kind::kMarker && kind != Kind::kControl)) {
      continue;
    }
    entries_.push_back({text, token, level, kind == Kind::kAdded});
    is_first_byte_[static_cast<uint8_t>(text[0])] = true;
  }
  std::ranges::sort(entries_, {}, [](const Entry& entry) {
    return std::tuple(entry.text, entry.level == Level::kLostMarkers, entry.token);
  });
  const auto repeats = std::ranges::unique(entries_, {}, &Entry::text);
  entries_.erase(repeats.begin(), repeats.end());
}

// Walks the sorted entries as a trie: each further byte narrows the range that shares the text's start.
const SpecialTokens::Entry* SpecialTokens::longest_prefix(std::string_view text, size_t before_literal,
                                                          Level level) const {
  const Entry* longest = nullptr;
  std::span<const Entry> range = entries_;
  for (size_t at = 0; at < text.size() && !range.empty(); ++at) {
    const auto byte_of = [at](const Entry& entry) { return static_cast<uint8_t>(entry.text[at]); };
    range = std::ranges::equal_range(range, static_cast<uint8_t>(text[at]), {}, byte_of);
    if (range.empty() || range.front().text.size() > at + 1) continue;
    const Entry& whole = range.front();
    if (whole.is_text || (at < before_literal && whole.level <= level)) longest = &whole;
    range = range.subspan(1);
  }
  return longest;
}

std::vector<SpecialTokens::Match> SpecialTokens::find_all(std::string_view text,
                                                          std::span<const MarkedText::Range> literal,
                                                          Level level) const {
  std::vector<Match> matches;
  const auto next_start = [&](size_t from) -> size_t {
    if (!entries_.empty() && entries_.front().text[0] == entries_.back().text[0])
      return text.find(entries_.front().text[0], from);
    return std::find_if(text.begin() + from, text.end(), [&](uint8_t byte) { return is_first_byte_[byte]; }) -
           text.begin();
  };
  for (size_t at = next_start(0); at < text.size(); at = next_start(at + 1)) {
    while (!literal.empty() && literal.front().end <= at) literal = literal.subspan(1);
    const size_t next_literal = literal.empty() ? text.size() : std::max(at, literal.front().begin);
    if (const Entry* entry = longest_prefix(text.substr(at), next_literal - at, level)) {
      matches.push_back({at, at + entry->text.size(), entry->token});
      at = matches.back().end - 1;
    }
  }
  return matches;
}

}  // namespace quern::tokenizer
