#pragma once

#include <functional>
#include <set>
#include <vector>

#include "text/grammar/schema_rules.h"

namespace quern::grammar {

// The rivals that an object or array has not failed so far, as rising indexes into those of its goal. It may end only
// once none is left.
using Standing = std::vector<int>;

Standing all_rivals(const Goal& goal);

// One member or item, and what its value can do to the rivals of the object or array around it.
class Slot {
 public:
  // `own` is what the value must satisfy, and `asked_by` gives what a rival asks of it.
  Slot(SchemaRules& rules, const Goal& goal, AllOf own, const std::function<AllOf(const Rival&)>& asked_by);

  bool may_fail(int rival) const { return effects_[rival] != Effect::kNever; }
  bool always_fails(int rival) const { return effects_[rival] == Effect::kAlways; }

  // The sets of rivals that can be left standing after the value.
  std::set<Standing> outcomes(const Standing& before) const;

  // The rule for the values that leave no more than one of those outcomes standing.
  Expr value(const Standing& before = {}, const Standing& after = {}) const;

 private:
  enum class Effect : uint8_t { kNever, kSometimes, kAlways };

  std::vector<Standing> ways_to_fail(const Standing& contested) const;

  SchemaRules* rules_;
  Goal own_;
  std::vector<AllOf> asked_;
  std::vector<Effect> effects_;
  std::set<Standing> failed_by_listed_;  // for each listed value, the rivals that it fails and others may not
};

}  // namespace quern::grammar
