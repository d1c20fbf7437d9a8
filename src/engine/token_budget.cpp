#include "engine/token_budget.h"

#include <algorithm>

namespace quern {
namespace {

// A reader does not notice a pause this short between two tokens.
constexpr double kTargetSeconds = 0.1;
// On slower hardware a step may last this many decode steps, so that reading the weights stays a small part of it.
constexpr double kDecodeStepsPerChunk = 8;
// Smaller chunks are bound by memory, so they would save little time, and say little about what a token costs.
constexpr int kMinTokens = 32;
constexpr int kMaxTokens = 1 << 20;

// A moving average, in which a step that was interrupted counts as at most twice the usual.
void update(double& average, double sample) {
  average = average == 0 ? sample : average + (std::min(sample, 2 * average) - average) / 4;
}

}  // namespace

std::vector<Work> divide_budget(std::span<const Work> pending, Work budget) {
  std::vector<Work> granted(pending.size());
  for (const bool decoding : {true, false}) {
    for (size_t i = 0; i < pending.size(); ++i) {
      if ((pending[i].tokens == 1) != decoding) continue;
      const int without_logits = pending[i].tokens - pending[i].outputs;
      const int tokens = std::min({pending[i].tokens, budget.tokens, without_logits + budget.outputs});
      if (pending[i].indivisible && tokens < pending[i].tokens) continue;
      granted[i].tokens = tokens;
      granted[i].outputs = std::max(0, granted[i].tokens - without_logits);
      budget.tokens -= granted[i].tokens;
      budget.outputs -= granted[i].outputs;
    }
  }
  return granted;
}

int PrefillBudget::tokens() const {
  if (token_seconds_ <= 0) return kDefaultTokens;
  const double seconds = std::max(kTargetSeconds, kDecodeStepsPerChunk * decode_step_seconds_);
  return static_cast<int>(std::clamp<double>(seconds / token_seconds_, kMinTokens, kMaxTokens));
}

void PrefillBudget::record_step(int decode_tokens, int prefill_tokens, double seconds) {
  if (prefill_tokens == 0) update(decode_step_seconds_, seconds);
  if (prefill_tokens >= kMinTokens) update(token_seconds_, seconds / (decode_tokens + prefill_tokens));
}

}  // namespace quern
