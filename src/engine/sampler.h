#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "program/backend.h"

namespace quern {

// The filters apply in the order of these fields. Order and defaults are llama.cpp's.
struct SamplingOptions {
  std::vector<std::pair<Token, float>> logit_bias;  // minus infinity bans a token
  int penalty_window = 64;                          // how many recent tokens are penalised; -1 for all
  float repeat_penalty = 1;
  float frequency_penalty = 0;
  float presence_penalty = 0;
  int top_k = 40;  // 0 or less keeps all
  float top_p = 0.95F;
  float min_p = 0.05F;
  float temperature = 0.8F;  // 0 or less takes the most probable token
  uint64_t seed = 0;
};

// Logits must pass this before they are sampled.
bool all_finite(std::span<const float> values);

// Restricts the tokens that a sequence may generate, as a grammar does. One thread at a time calls it, but not always
// the same. Any of these may throw an Error, which ends the request.
class LogitMask {
 public:
  virtual ~LogitMask() = default;

  // A shortcut past `apply` for greedy sampling. False is always safe.
  virtual bool allows(Token token) = 0;
  // Sets the logits of forbidden tokens to minus infinity.
  virtual void apply(std::span<float> logits) = 0;
  // Called once for each generated token, in order, and never for a rejected draft.
  virtual void accept(Token token) = 0;
  // Up to `most` tokens that the mask all but forces next, to be run as a draft. It changes nothing and does not throw.
  virtual std::vector<Token> forced(int /*most*/) { return {}; }
};

class Sampler {
 public:
  // Names the option in an error if it is out of range.
  Sampler(SamplingOptions options, int vocabulary);

  const SamplingOptions& options() const { return options_; }

  // Chooses the token that follows `history`. The draw depends only on the seed and the position, not on earlier calls.
  Token sample(std::span<const float> logits, std::span<const Token> history, LogitMask* mask = nullptr);

  // The most probable token of the last choice, after the biases and penalties.
  Token likeliest() const { return candidates_[0].token; }

  // How many of the largest logits decide the choice, or 0 if any might.
  int top_k_needed() const;
  // The same choice as `sample` makes, from at least that many.
  Token sample_among(std::span<const Candidate> candidates, size_t position);

 private:
  int kept_by_top_k() const { return options_.temperature <= 0 ? 1 : options_.top_k; }
  bool penalises() const;
  std::span<const float> adjust(std::span<const float> logits, std::span<const Token> history, LogitMask* mask);
  void keep_top_k(std::span<const float> logits, size_t count);
  void keep_nucleus(std::span<const float> logits);
  Token draw(uint64_t position);

  SamplingOptions options_;
  int vocabulary_;
  std::vector<float> adjusted_;
  std::vector<Token> recent_;
  std::vector<Candidate> candidates_;  // most probable first
  std::vector<double> running_sums_;
};

}  // namespace quern
