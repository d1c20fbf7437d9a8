// Compares a GPU with another back end op by op, on made-up weights.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "program/backend.h"

namespace quern {

struct OpDifference {
  std::string op;
  double error;  // of the worst token, relative to the usual size of the results
  double limit;  // depends on what the op rounds

  bool agrees() const { return error < limit; }
};

// Runs every op, and a product for each of `types` or else for every weight type, on a prompt of `tokens`, then on two
// sequences, then on one token. One of the experts is chosen by every token. Both back ends are left with a program
// that no longer exists.
std::vector<OpDifference> compare_ops(Backend& tried, Backend& trusted, int tokens, WeightType cache = WeightType::kF16,
                                      const std::set<WeightType>& types = {});

}  // namespace quern
