#include "engine/scheduler.h"

#include <algorithm>

namespace quern {

std::vector<Work> schedule(std::span<const Work> pending, Work budget) {
  std::vector<Work> granted(pending.size());
  for (const bool decoding : {true, false}) {
    for (size_t i = 0; i < pending.size(); ++i) {
      if ((pending[i].tokens == 1) != decoding) continue;
      const int without_logits = pending[i].tokens - pending[i].outputs;
      granted[i].tokens = std::min({pending[i].tokens, budget.tokens, without_logits + budget.outputs});
      granted[i].outputs = std::max(0, granted[i].tokens - without_logits);
      budget.tokens -= granted[i].tokens;
      budget.outputs -= granted[i].outputs;
    }
  }
  return granted;
}

}  // namespace quern
