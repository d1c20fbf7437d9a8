#pragma once

#include <span>
#include <vector>

#include "base/token.h"

namespace quern {

struct Logprob {
  Token token = 0;
  float logprob = 0;
};

// The model's own distribution at one position, before biases, masks and sampling.
struct TokenLogprobs {
  Logprob chosen;
  std::vector<Logprob> top_k;  // in falling order

  static TokenLogprobs of(std::span<const float> logits, Token token, int top_logprobs);
};

}  // namespace quern
