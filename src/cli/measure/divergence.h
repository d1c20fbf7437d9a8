#pragma once

#include <span>
#include <string>

#include "base/token.h"
#include "cli/measure/statistics.h"

namespace quern::cli {

// Gathers how far a model's predictions are from a base model's, in llama-perplexity's terms.
class Divergence {
 public:
  // Takes both models' log-probabilities at one position, and the token that came next.
  void add(std::span<const float> base, std::span<const float> model, Token next);

  static std::string progress_heading();
  std::string progress(int chunk) const;
  std::string summary() const;

 private:
  Samples loss_;
  Samples base_loss_;
  Samples added_loss_;
  Samples divergence_;
  Samples probability_change_;  // of the next token, in percentage points
  Samples same_top_;            // 100 or 0
};

}  // namespace quern::cli
