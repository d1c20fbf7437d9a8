#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/states.h"

namespace quern {
class Tokenizer;
}

namespace quern::grammar {

// Finds the tokens that come next where a grammar leaves no choice, or only that of white space. White space is taken
// to be what the reply last had after the same character.
class ForcedText {
 public:
  explicit ForcedText(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  // Takes in the reply's next token, which `state` allows.
  void follow(States& states, States::Id state, Token token);

  std::vector<Token> tokens(States& states, States::Id state, int most) const;

 private:
  // Moves `state` past the bytes that it returns.
  std::string text(States& states, States::Id& state, size_t most) const;
  std::vector<Token> encode(std::string_view before, std::string_view text) const;

  const Tokenizer& tokenizer_;
  std::string_view last_piece_;
  char last_visible_ = 0;
  std::string gap_;  // the white space since then
  std::map<char, std::string> gap_after_ = {{',', " "}, {':', " "}};
};

}  // namespace quern::grammar
