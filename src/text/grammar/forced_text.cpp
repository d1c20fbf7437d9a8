#include "text/grammar/forced_text.h"

#include <algorithm>
#include <optional>

#include "text/tokenizer/tokenizer.h"
#include "text/utf8.h"

namespace quern::grammar {
namespace {

constexpr size_t kBytesPerToken = 8;  // more than most have
constexpr size_t kLongestGap = 64;
constexpr std::string_view kWhiteSpace = " \t\n";

bool is_white(char byte) { return kWhiteSpace.find(byte) != std::string_view::npos; }

}  // namespace

void ForcedText::follow(States& states, States::Id state, Token token) {
  last_piece_ = tokenizer_.piece(token);
  for (const char byte : last_piece_) {
    if (!is_white(byte)) {
      // White space in free text says nothing about the layout.
      if (states.only_byte(state, kWhiteSpace)) gap_after_[last_visible_] = gap_;
      last_visible_ = byte;
      gap_.clear();
    } else if (gap_.size() < kLongestGap) {
      gap_ += byte;
    }
    state = states.after_byte(state, byte);
  }
}

std::string ForcedText::text(States& states, States::Id& state, size_t most) const {
  std::string text;
  char visible = last_visible_;
  size_t gap = gap_.size();
  while (text.size() < most && !states.complete(state)) {
    std::optional<uint8_t> next = states.only_byte(state, "");
    if (!next) {
      next = states.only_byte(state, kWhiteSpace);
      if (!next) break;
      const auto usual = gap_after_.find(visible);
      if (usual != gap_after_.end() && gap < usual->second.size() &&
          states.after_byte(state, usual->second[gap]) != States::kDead) {
        next = usual->second[gap];
      }
    }
    text += static_cast<char>(*next);
    state = states.after_byte(state, *next);
    gap = is_white(text.back()) ? gap + 1 : 0;
    if (gap == 0) visible = text.back();
  }
  return text;
}

// The tokens of `text` where it follows `before`; none if one token would hold parts of both.
std::vector<Token> ForcedText::encode(std::string_view before, std::string_view text) const {
  const std::vector<Token> all =
      tokenizer_.encode(std::string(before).append(text), {.add_special = false, .parse_special = false});
  auto first = all.end();
  while (!text.empty()) {
    if (first == all.begin()) return {};
    const std::string_view piece = tokenizer_.piece(*--first);
    if (piece.empty() || !text.ends_with(piece)) return {};
    text.remove_suffix(piece.size());
  }
  return {first, all.end()};
}

std::vector<Token> ForcedText::tokens(States& states, States::Id state, int most) const {
  std::vector<Token> found;
  while (std::ssize(found) < most && !states.complete(state)) {
    if (const std::optional<Token> named = states.only_token(state)) {
      found.push_back(*named);
      state = states.after_token(state, *named);
      continue;
    }
    const std::string bytes = text(states, state, most * kBytesPerToken);
    const std::string_view whole = std::string_view(bytes).substr(0, valid_utf8_length(bytes));
    if (whole.empty()) break;
    std::vector<Token> more = encode(found.empty() ? last_piece_ : "", whole);
    if (more.empty()) more = encode("\n", whole);  // some tokenizers put a space before a text that stands alone
    found.insert(found.end(), more.begin(), more.end());
    if (more.empty() || whole.size() < bytes.size()) break;
  }
  found.resize(std::min<size_t>(found.size(), most));
  return found;
}

}  // namespace quern::grammar
