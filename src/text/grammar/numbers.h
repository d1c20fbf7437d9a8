#pragma once

#include <compare>
#include <optional>
#include <vector>

#include "base/exact_number.h"
#include "text/grammar/automaton.h"

namespace quern::grammar {

// A number whose multiples matter, as `units` of the last of its decimal places: 0.25 is {25, 2}.
struct NumberStep {
  static constexpr int kMaxUnits = 1024;  // each digit of a multiple needs a state for each remainder
  static constexpr int kMaxPlaces = 12;

  // None unless the value is above 0 and within those limits.
  static std::optional<NumberStep> of(ExactNumber value);
  auto operator<=>(const NumberStep&) const = default;

  int units = 1;
  int places = 0;
};

struct NumberRange {
  struct Limit {
    ExactNumber value;
    bool exclusive;
  };

  // Keeps the numbers that are also in `other`.
  void narrow(const NumberRange& other);
  bool limits_cross() const;
  bool contains(ExactNumber value) const;

  std::optional<Limit> low;
  std::optional<Limit> high;
  std::vector<NumberStep> steps;    // a number is a multiple of each of these,
  std::vector<NumberStep> avoided;  // and of none of these
};

// The numbers of `range` that are not in `removed`, which must avoid no step.
std::vector<NumberRange> subtract(const NumberRange& range, const NumberRange& removed);

// The JSON numbers in a range. They have no exponent, and few enough digits that rounding to a double cannot carry one
// across a limit.
Automaton number_automaton(const NumberRange& range);

}  // namespace quern::grammar
