#pragma once

#include <optional>

#include "text/grammar/automaton.h"

namespace quern::grammar {

struct NumberRange {
  struct Limit {
    long double value;  // wide enough for any 64-bit integer
    bool exclusive;
  };

  bool contains(long double value) const;

  std::optional<Limit> low;
  std::optional<Limit> high;
  int step = 0;  // numbers are whole multiples of this; 0 allows fractions
};

// The JSON numbers in a range. They have no exponent, and few enough digits that rounding to a double cannot carry one
// across a limit.
Automaton number_automaton(const NumberRange& range);

}  // namespace quern::grammar
