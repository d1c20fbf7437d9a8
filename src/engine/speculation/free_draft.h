#pragma once

#include <span>
#include <vector>

#include "engine/sampler.h"
#include "engine/speculation/acceptance_rate.h"
#include "engine/speculation/lookup.h"

namespace quern {

// The draft that needs no pass: the tokens that a mask forces, and the lookup's guess if that begins with them.
class FreeDraft {
 public:
  // Scores the last forced tokens against `text`, and finds up to `most` tokens to follow it. `mask` may be null.
  void renew(std::span<const Token> text, const NgramLookup& lookup, LogitMask* mask, int most);

  std::vector<Token> tokens(int count) const { return {tokens_.begin(), tokens_.begin() + count}; }
  // For each of the first tokens, the chance that it is right if those before it are.
  std::vector<double> chances(int most) const;

 private:
  AcceptanceRate& rate_of(size_t index) { return index + 1 < forced_.size() ? inner_rate_ : last_rate_; }

  std::vector<Token> tokens_;
  std::vector<double> chances_;
  std::vector<Token> forced_;
  size_t forced_after_ = 0;  // the length of the text before them
  // A grammar forces text, which the model may cut into other tokens. Most often it joins the last to what follows.
  AcceptanceRate inner_rate_;
  AcceptanceRate last_rate_;
};

}  // namespace quern
