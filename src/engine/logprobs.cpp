#include "engine/logprobs.h"

#include <algorithm>

#include "base/same_math.h"
#include "engine/sampling/candidates.h"

namespace quern {

TokenLogprobs TokenLogprobs::of(std::span<const float> logits, Token token, int top_logprobs) {
  const double shift = *std::ranges::max_element(logits) + same_math::log(total_weight(logits));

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
