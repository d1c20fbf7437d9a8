#pragma once

#include <array>
#include <span>
#include <vector>

#include "base/token.h"
#include "engine/speculation/acceptance_rate.h"

namespace quern {

// Guesses that a text goes on as it did after the longest earlier occurrence of its last tokens. Every token that
// arrives shows whether the guess was right, drafted or not, so measuring the acceptance rate costs no step.
class NgramLookup {
 public:
  // Takes in the text's new tokens. It must start with the text of the call before.
  void follow(std::span<const Token> text);

  // For each of `count` guesses, the chance that it is right if those before it are. None if there is no occurrence.
  std::vector<double> chances(int count) const;
  std::vector<Token> guess(std::span<const Token> text, int count) const;

 private:
  static constexpr int kGrades = 8;

  void search(std::span<const Token> text);

  int seen_ = 0;     // the length of the text so far
  int matched_ = 0;  // how many of its last tokens also stand just before `source_`
  int source_ = 0;
  std::array<AcceptanceRate, kGrades> rates_;  // by the length of the match
};

}  // namespace quern
