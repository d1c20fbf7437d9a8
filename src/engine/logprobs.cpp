#include "engine/logprobs.h"

#include <algorithm>

#include "base/same_math.h"

namespace quern {

TokenLogprobs TokenLogprobs::of(std::span<const float> logits, Token token, int top_logprobs) {
  constexpr double kNegligible = -30;  // a million such tokens weigh 1e-7 together
  const double best = *std::ranges::max_element(logits);
  double total = 0;
  for (const float logit : logits) total += logit - best > kNegligible ? same_math::exp(logit - best) : 0;
  const double shift = best + same_math::log(total);

  TokenLogprobs logprobs{{token, static_cast<float>(logits[token] - shift)}};
  std::vector<Logprob>& list = logprobs.top_k;
  for (Token each = 0; top_logprobs > 0 && each < std::ssize(logits); ++each) {
    const auto value = static_cast<float>(logits[each] - shift);
    if (std::ssize(list) == top_logprobs) {
      if (value <= list.back().logprob) continue;
      list.pop_back();
    }
    list.insert(std::ranges::upper_bound(list, value, std::greater(), &Logprob::logprob), {each, value});
  }
  return logprobs;
}

}  // namespace quern
