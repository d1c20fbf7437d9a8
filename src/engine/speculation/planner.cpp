#include "engine/speculation/planner.h"

#include <algorithm>
#include <functional>

namespace quern {
namespace {

// Both the chances and the costs are estimates, so a smaller gain may well be a loss.
constexpr double kMinGain = 1.04;

struct Guess {
  double chance;  // that it is kept
  size_t offer;
};

}  // namespace

DraftPlan plan_drafts(std::span<const DraftOffer> offers, int tokens, int budget, const StepCosts& costs) {
  std::vector<Guess> guesses;
  for (size_t offer = 0; offer < offers.size(); ++offer) {
    double chance = 1;
    for (const double next : offers[offer].chances) guesses.push_back({chance *= next, offer});
  }
  // Chances only fall along a draft, so the most probable tokens are always the first ones of each.
  std::ranges::sort(guesses, std::greater(), &Guess::chance);
  guesses.resize(std::min<size_t>(guesses.size(), budget));

  std::vector<int> lengths(offers.size());
  DraftPlan best = {lengths};
  const double plain_speed = tokens / costs.of_step(tokens);
  double expected = tokens;
  int passes = 0;
  for (const auto& [chance, offer] : guesses) {
    expected += chance;
    ++lengths[offer];
    if (offers[offer].needs_passes) passes = std::max(passes, lengths[offer]);
    const double gain = expected / (costs.of_step(++tokens) + passes * costs.of_pass()) / plain_speed;
    if (gain > std::max(best.gain, kMinGain)) best = {lengths, gain};
  }
  return best;
}

}  // namespace quern
