#include "engine/speculation/planner.h"

#include <algorithm>
#include <functional>

#include "base/bits.h"

namespace quern {
namespace {

// Both the chances and the costs are estimates, so a smaller gain may well be a loss.
constexpr double kMinGain = 1.04;

struct OfferedToken {
  double chance;  // that it is kept
  size_t offer;
};

}  // namespace

DraftPlan plan_drafts(std::span<const DraftOffer> offers, int tokens, int budget, const StepCosts& costs,
                      int spent_passes) {
  std::vector<OfferedToken> offered;
  for (size_t offer = 0; offer < offers.size(); ++offer) {
    double chance = 1;
    for (const double next : offers[offer].chances) offered.push_back({chance *= next, offer});
  }
  // Chances only fall along a draft, so the most probable tokens are always the first ones of each.
  std::ranges::sort(offered, std::greater(), &OfferedToken::chance);
  offered.resize(std::min<size_t>(offered.size(), budget));

  std::vector<int> lengths(offers.size());
  DraftPlan best = {lengths};
  const double plain_speed = tokens / (costs.of_step(tokens) + spent_passes * costs.of_pass());
  double expected = tokens;
  int passes = spent_passes;
  for (const auto& [chance, offer] : offered) {
    expected += chance;
    ++lengths[offer];
    if (const int each = offers[offer].tokens_per_pass; each > 0)
      passes = std::max<int>(passes, spent_passes + ceil_div(lengths[offer], each));
    const double gain = expected / (costs.of_step(++tokens) + passes * costs.of_pass()) / plain_speed;
    if (gain > std::max(best.gain, kMinGain)) best = {lengths, gain};
  }
  return best;
}

}  // namespace quern
