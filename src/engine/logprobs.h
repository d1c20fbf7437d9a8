#pragma once

#include <span>
#include <vector>

#include "base/token.h"

namespace quern {

struct Logprob {
  Token token = 0;
  float logprob = 0;
};

// A distribution at one position.
struct TokenLogprobs {
  Logprob chosen;
  std::vector<Logprob> top_k;   // in falling order
  bool after_sampling = false;  // it is the one that the token was drawn from

  // The model's own, before biases, masks and sampling.
  static TokenLogprobs of(std::span<const float> logits, Token token, int top_logprobs);
};

}  // namespace quern
