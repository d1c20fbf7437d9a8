#pragma once

#include <span>
#include <vector>

#include "engine/speculation/drafter.h"

namespace quern {

// Turns a drafter's logits into guesses, under each request's own biases, penalties and filters.
class Guesser {
 public:
  // `tokens` are the model's token for each of the drafter's logits, and must outlive this. If there are none, the two
  // number their tokens alike, but may pad them differently.
  Guesser(int vocabulary, std::span<const Token> tokens) : vocabulary_(vocabulary), tokens_(tokens) {}

  // The token after the job's text and its draft so far. Fails if a logit is not finite.
  Guess guess(const DraftJob& job, std::span<const float> logits);

 private:
  std::span<const float> in_model_order(std::span<const float> logits);

  size_t vocabulary_;
  std::span<const Token> tokens_;
  std::vector<float> row_;
  std::vector<Token> text_;
};

}  // namespace quern
