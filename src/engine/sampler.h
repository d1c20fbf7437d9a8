#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/logprobs.h"
#include "engine/sampling/candidates.h"
#include "engine/sampling/feedback.h"
#include "engine/sampling/options.h"

namespace quern {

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
  // Names the option in an error if it is out of range. With the `state` of an earlier sampler, it goes on with that
  // one's reply.
  Sampler(SamplingOptions options, int vocabulary, std::shared_ptr<SamplerState> state = nullptr);

  const SamplingOptions& options() const { return options_; }

  // Chooses the token that follows `history`. The draw depends only on the seed, the position and the choices that were
  // accepted, so guessing at a draft with it changes nothing.
  Token sample(std::span<const float> logits, std::span<const Token> history, LogitMask* mask = nullptr);
  // The last choice has become part of the reply.
  void accept() { *state_ = next_state_; }

  // The most probable of the tokens that the last choice was drawn from.
  Token likeliest() const { return candidates_.token(0); }
  // The distribution that it was drawn from.
  TokenLogprobs logprobs(int top_logprobs) const;

  // How many of the largest logits decide the choice, or 0 if any might.
  int top_k_needed() const;
  // The same choice as `sample` makes, from at least that many.
  Token sample_among(std::span<const Candidate> candidates, size_t position);

 private:
  using Stages = std::span<const SamplerStage>;

  void plan_stages();
  bool has_effect(SamplerStage stage) const;
  std::span<const float> adjust(std::span<const float> logits, std::span<const Token> history, LogitMask* mask,
                                Stages& stages);
  void penalise(SamplerStage stage, std::span<const Token> history);
  void select(std::span<const float> logits, Stages& stages);
  void apply(SamplerStage stage, std::span<const Token> history, size_t position);
  double temperature() const;
  Token draw(size_t position);

  SamplingOptions options_;
  int vocabulary_;
  std::vector<SamplerStage> stages_;  // those that can change the choice
  int top_k_;
  bool greedy_ = false;  // the choice is the largest logit after the biases and penalties
  bool adaptive_ = false;
  std::shared_ptr<SamplerState> state_;

  // Of the last choice.
  std::vector<float> adjusted_;
  bool may_end_ = false;
  Candidates candidates_;
  size_t drawn_ = 0;
  SamplerState next_state_;
};

}  // namespace quern
