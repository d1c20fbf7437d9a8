#pragma once

#include <span>
#include <vector>

#include "engine/speculation/step_costs.h"

namespace quern {

// The longest draft that one sequence could have.
struct DraftOffer {
  std::vector<double> chances;  // that each token is right if those before it are
  int tokens_per_pass = 0;      // of a drafter, whose passes all such drafts share; 0 if it needs none
};

struct DraftPlan {
  std::vector<int> lengths;  // one for each offer
  double gain = 1;           // the tokens expected in a second, against those without drafts
};

// The drafts, of at most `budget` tokens together, that give the most tokens a second when added to a step of `tokens`.
// The time of `spent_passes` counts whatever is chosen.
DraftPlan plan_drafts(std::span<const DraftOffer> offers, int tokens, int budget, const StepCosts& costs,
                      int spent_passes = 0);

}  // namespace quern
