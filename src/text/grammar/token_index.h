#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/grammar/char_set.h"
#include "text/grammar/states.h"

namespace quern {
class Tokenizer;
}

namespace quern::grammar {

// One bit for each token.
using TokenSet = std::vector<uint64_t>;

inline void set_token(TokenSet& set, Token token, bool member) {
  const uint64_t bit = uint64_t{1} << (token % 64);
  set[token / 64] = member ? set[token / 64] | bit : set[token / 64] & ~bit;
}

// Finds all tokens whose text a state can take.
//
// Nearly all of a vocabulary is plain: short, and free of the characters that end or escape a string. Where a state
// takes all plain text up to some length and none beyond, which is so inside any string, those tokens come from a
// ready-made set and only the few others are tried.
class TokenIndex {
 public:
  explicit TokenIndex(const Tokenizer& tokenizer);

  // The plain tokens found by the last full search. Within a counted repetition every state is new, but until the count
  // nears a bound they all take the same tokens.
  struct LastSearch {
    States::Id state = States::kDead;
    TokenSet plain;
  };

  TokenSet matching(States& states, States::Id state, LastSearch& last) const;

  const Tokenizer& tokenizer() const { return tokenizer_; }
  std::span<const Token> endings() const { return endings_; }

 private:
  // A trie in depth-first order, so that walking it reads memory in order.
  class Trie {
   public:
    Trie() = default;
    explicit Trie(std::vector<std::pair<std::string_view, Token>> pieces, Token no_token);
    void walk(States& states, States::Id state, TokenSet& found) const;

   private:
    struct Entry {
      uint8_t byte;
      uint32_t depth;
      uint32_t after_subtree;
      Token token;
    };
    std::vector<Entry> entries_;
    size_t deepest_ = 0;
  };

  // The length up to which a state takes all plain text, if it takes none that is longer; otherwise -1.
  int plain_length(States& states, States::Id state) const;

  // Whether a short search shows that two states take the same plain text.
  bool agree_on_plain(States& states, States::Id a, States::Id b) const;

  const Tokenizer& tokenizer_;
  std::vector<Token> endings_;
  std::vector<std::vector<ByteRange>> plain_sequences_;
  std::vector<TokenSet> plain_up_to_;  // by length in characters
  Trie plain_;
  Trie others_;
};

}  // namespace quern::grammar
