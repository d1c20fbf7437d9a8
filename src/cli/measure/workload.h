#pragma once

#include <random>
#include <vector>

#include "runtime/model.h"

namespace quern::cli {

// Makes and times requests of random tokens. No two are alike, so that experts are routed anew each time.
class Workload {
 public:
  explicit Workload(Model& model) : model_(model) {}

  // `start` followed by `count` new tokens.
  std::vector<Token> extended(std::vector<Token> start, int count);

  // Runs all the prompts together, each followed by `decodes` steps of one token, and returns the seconds taken. The
  // first `cached` tokens of each prompt must have been left in the engine by the call before, and are not computed.
  // The back end's profile then covers just this.
  double time(const std::vector<std::vector<Token>>& prompts, int cached, int decodes);

  // Leaves `tokens` in the engine, and computes no more of them than it has to.
  void prefill(const std::vector<Token>& tokens);

 private:
  Token next_token() { return static_cast<Token>(random_() % model_.program().vocabulary()); }

  Model& model_;
  std::mt19937 random_;
};

}  // namespace quern::cli
