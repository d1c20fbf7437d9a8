#include "engine/sampling/infill.h"

#include <algorithm>
#include <utility>

namespace quern {
namespace {

// Pooling compares every pair, so only this many take part.
constexpr size_t kMaxPooled = 256;
constexpr double kLeastShare = 0.2;

// Where one token's text begins another's, the likelier of the two gets the probability of both.
void pool_prefixes(const Candidates& candidates, const TokenTexts& texts, std::vector<double>& shares) {
  std::vector<std::string_view> pieces(std::min(candidates.size(), kMaxPooled));
  for (size_t i = 0; i < pieces.size(); ++i) pieces[i] = texts.piece(candidates.token(i), false);
  for (size_t prefix = 0; prefix < pieces.size(); ++prefix) {
    if (pieces[prefix].empty()) continue;
    for (size_t other = 0; other < pieces.size() && shares[prefix] > 0; ++other) {
      if (other == prefix || !pieces[other].starts_with(pieces[prefix])) continue;
      const auto [winner, loser] = shares[other] > shares[prefix] ? std::pair(other, prefix) : std::pair(prefix, other);
      shares[winner] += std::exchange(shares[loser], 0);
    }
  }
}

}  // namespace

void keep_for_infill(Candidates& candidates, const TokenTexts& texts, bool may_end) {
  std::vector<double> shares = candidates.probabilities();
  const auto ends = [&](size_t index) { return texts.ends_generation(candidates.token(index)); };
  double ending = 0;
  for (size_t i = 0; i < shares.size(); ++i) ending += ends(i) ? shares[i] : 0;
  // The more ways there are to go on, the less it takes to end.
  if (3 * ending * static_cast<double>(shares.size()) > 1 - ending) return candidates.keep_where(ends);

  pool_prefixes(candidates, texts, shares);
  int likely = 0;
  double total = ending;
  for (size_t i = 0; i < shares.size(); ++i) {
    if (ends(i) || shares[i] < kLeastShare) continue;
    ++likely;
    total += shares[i];
  }
  if (likely == 0) return may_end ? candidates.assign({{0, *texts.eos}}) : candidates.keep_top_k(1);
  const double least = std::max(kLeastShare, total / (likely + 1));
  candidates.keep_where([&](size_t index) { return ends(index) || shares[index] >= least; });
}

}  // namespace quern
