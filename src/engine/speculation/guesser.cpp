#include "engine/speculation/guesser.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace quern {
namespace {

// The logit of a token that the drafter lacks. It is finite, so that a request which bans all others is no error.
constexpr float kAbsent = -1e30F;
// Tokens whose logits lie this far below the likeliest one's are left out of the softmax.
constexpr float kNegligible = 7;

float probability(std::span<const float> logits, Token token, Token likeliest) {
  const float best = std::max(logits[token], logits[likeliest]);
  const float least = best - kNegligible;
  float total = 0;
  for (const float logit : logits) {
    if (logit >= least) [[unlikely]]
      total += std::exp(logit - best);
  }
  return std::exp(logits[token] - best) / total;
}

}  // namespace

std::span<const float> Guesser::in_model_order(std::span<const float> logits) {
  if (tokens_.empty() && logits.size() >= vocabulary_) return logits.first(vocabulary_);
  row_.resize(vocabulary_, kAbsent);
  if (tokens_.empty()) std::ranges::copy(logits, row_.begin());
  for (size_t i = 0; i < tokens_.size(); ++i) row_[tokens_[i]] = logits[i];
  return row_;
}

Guess Guesser::guess(const DraftJob& job, std::span<const float> logits) {
  if (!all_finite(logits)) fail("the drafter's output is NaN or infinite; its file is damaged");
  logits = in_model_order(logits);
  text_.assign(job.text.begin(), job.text.end());
  text_.insert(text_.end(), job.drafting->draft.begin(), job.drafting->draft.end());
  const Token drawn = job.sampler->sample(logits, text_);
  const Token likeliest = job.sampler->likeliest();
  const Token token = job.drafting->record.prefers_drawn() ? drawn : likeliest;
  return {token, drawn, likeliest, probability(logits, token, likeliest)};
}

}  // namespace quern
