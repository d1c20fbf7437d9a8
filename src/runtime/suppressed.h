#pragma once

#include <limits>

#include "runtime/model.h"

namespace quern {

// Bans the tokens that the model's file says must never be chosen.
inline void ban_suppressed(const Model& model, SamplingOptions& sampling) {
  for (const Token token : model.tokenizer().suppressed()) {
    if (token < model.program().vocabulary())
      sampling.logit_bias.emplace_back(token, -std::numeric_limits<float>::infinity());
  }
}

}  // namespace quern
