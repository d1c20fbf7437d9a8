#include "text/grammar/token_index.h"

#include <algorithm>
#include <utility>

#include "text/tokenizer/tokenizer.h"
#include "text/utf8.h"

namespace quern::grammar {
namespace {

constexpr int kLongestPlain = 16;
constexpr size_t kWidestSearch = 16;      // in states
constexpr size_t kWidestComparison = 40;  // in pairs of states

// The length of a plain piece in characters, or 0.
int length_if_plain(std::string_view piece, const CharSet& plain) {
  int length = 0;
  for (; !piece.empty(); ++length) {
    const Utf8Char next = first_char(piece);
    if (length == kLongestPlain || !next.valid() || !plain.contains(next.code)) return 0;
    piece.remove_prefix(next.length);
  }
  return length;
}

template <class Item>
void add_once(std::vector<Item>& items, const Item& item) {
  if (std::ranges::find(items, item) == items.end()) items.push_back(item);
}

}  // namespace

TokenIndex::Trie::Trie(std::vector<std::pair<std::string_view, Token>> pieces, Token no_token) {
  std::ranges::sort(pieces);
  std::vector<uint32_t> path;
  const auto climb_to = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) entries_[path.back()].after_subtree = entries_.size();
  };
  std::string_view previous;
  for (const auto& [piece, token] : pieces) {
    // Two tokens may have the same text, so the last byte always gets an entry of its own.
    const size_t shared = std::ranges::mismatch(piece, previous).in1 - piece.begin();
    climb_to(std::min(shared, piece.size() - 1));
    while (path.size() < piece.size()) {
      const uint32_t depth = path.size();
      path.push_back(entries_.size());
      entries_.push_back({.byte = static_cast<uint8_t>(piece[depth]), .depth = depth, .token = no_token});
    }
    entries_.back().token = token;
    deepest_ = std::max(deepest_, piece.size());
    previous = piece;
  }
  climb_to(0);
}

void TokenIndex::Trie::walk(States& states, States::Id state, TokenSet& found) const {
  std::vector<States::Id> path(deepest_ + 1, state);
  for (size_t at = 0; at < entries_.size();) {
    const Entry& entry = entries_[at];
    const States::Id next = states.after_byte(path[entry.depth], entry.byte);
    if (next == States::kDead) {
      at = entry.after_subtree;
      continue;
    }
    path[entry.depth + 1] = next;
    set_token(found, entry.token, true);
    ++at;
  }
}

TokenIndex::TokenIndex(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {
  const CharSet plain_chars = ~(CharSet(0, 0x1F) | CharSet::of("\"\\<"));
  plain_sequences_ = utf8_sequences(plain_chars);
  plain_up_to_.assign(kLongestPlain + 1, TokenSet(tokenizer.size() / 64 + 1));

  std::vector<std::pair<std::string_view, Token>> plain;
  std::vector<std::pair<std::string_view, Token>> others;
  for (Token token = 0; token < tokenizer.size(); ++token) {
    if (tokenizer.ends_generation(token)) endings_.push_back(token);
    const std::string_view piece = tokenizer.piece(token);
    if (piece.empty()) continue;
    const int length = length_if_plain(piece, plain_chars);
    (length > 0 ? plain : others).emplace_back(piece, token);
    for (int limit = length; length > 0 && limit <= kLongestPlain; ++limit) set_token(plain_up_to_[limit], token, true);
  }
  // Entries that end no token mark the spare bit after the last one, which spares the walk a branch.
  plain_ = Trie(std::move(plain), tokenizer.size());
  others_ = Trie(std::move(others), tokenizer.size());
}

int TokenIndex::plain_length(States& states, States::Id state) const {
  std::vector<States::Id> current = {state};
  std::vector<States::Id> within;
  std::vector<States::Id> moved;
  for (int length = 0; length < kLongestPlain; ++length) {
    std::vector<States::Id> next;
    for (const auto& sequence : plain_sequences_) {
      within = current;
      for (const auto [low, high] : sequence) {
        moved.clear();
        for (const States::Id from : within) {
          for (int byte = low; byte <= high; ++byte) add_once(moved, states.after_byte(from, byte));
        }
        if (moved.size() > kWidestSearch) return -1;
        within.swap(moved);
      }
      for (const States::Id reached : within) add_once(next, reached);
      const bool some_refused = std::ranges::find(next, States::kDead) != next.end();
      if (next.size() > (some_refused ? 1 : kWidestSearch)) return -1;
    }
    if (next[0] == States::kDead) return length;
    if (next == current) break;
    current = std::move(next);
  }
  return kLongestPlain;
}

bool TokenIndex::agree_on_plain(States& states, States::Id a, States::Id b) const {
  using Pairs = std::vector<std::pair<States::Id, States::Id>>;
  if (a == States::kDead) return false;
  Pairs current = {{a, b}};
  for (int length = 0; length < kLongestPlain; ++length) {
    Pairs next;
    for (const auto& sequence : plain_sequences_) {
      Pairs within = current;
      for (const auto [low, high] : sequence) {
        for (const auto& [first, second] : std::exchange(within, {})) {
          for (int byte = low; byte <= high; ++byte) {
            const std::pair moved = {states.after_byte(first, byte), states.after_byte(second, byte)};
            if (moved.first == moved.second) continue;
            if (moved.first == States::kDead || moved.second == States::kDead) return false;
            add_once(within, moved);
          }
          if (within.size() > kWidestComparison) return false;
        }
      }
      for (const auto& reached : within) add_once(next, reached);
    }
    current = std::move(next);
  }
  return true;
}

TokenSet TokenIndex::matching(States& states, States::Id state, LastSearch& last) const {
  const int length = plain_length(states, state);
  if (length < 0 && !agree_on_plain(states, last.state, state)) {
    TokenSet plain = plain_up_to_[0];
    plain_.walk(states, state, plain);
    last.plain = std::move(plain);
  }
  if (length < 0) last.state = state;
  TokenSet found = length < 0 ? last.plain : plain_up_to_[length];
  others_.walk(states, state, found);
  set_token(found, tokenizer_.size(), false);
  return found;
}

}  // namespace quern::grammar
