#include "engine/speculation/free_draft.h"

#include <algorithm>

namespace quern {
namespace {

constexpr double kDefaultChance = 0.9;

}  // namespace

void FreeDraft::renew(std::span<const Token> text, const NgramLookup& lookup, LogitMask* mask, int most) {
  for (size_t i = 0; i < forced_.size() && forced_after_ + i < text.size(); ++i) {
    const bool right = forced_[i] == text[forced_after_ + i];
    rate_of(i).record(right);
    if (!right) break;
  }
  forced_ = mask != nullptr ? mask->forced(most) : std::vector<Token>();
  forced_after_ = text.size();

  tokens_ = lookup.guess(text, most);
  chances_ = lookup.chances(most);
  if (std::ranges::mismatch(forced_, tokens_).in1 != forced_.end()) {
    tokens_ = forced_;
    chances_.assign(forced_.size(), 0);
  }
  for (size_t i = 0; i < forced_.size(); ++i) chances_[i] = std::max(chances_[i], rate_of(i).chance(kDefaultChance));
}

std::vector<double> FreeDraft::chances(int most) const {
  return {chances_.begin(), chances_.begin() + std::min<int>(most, std::ssize(chances_))};
}

}  // namespace quern
