// The grammar for a plain goal of each type.
#pragma once

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "text/grammar/rule_table.h"
#include "text/grammar/schema_goal.h"

namespace quern::grammar {

// What the rules of one schema share.
struct SchemaRules {
  Expr rule_for(Goal goal) {
    document.spend(2 * weight_of(goal));
    return goals.rule_for(std::move(goal));
  }

  // Further members or items, each after a separator, that bring their number from `given` to within `count`.
  Expr further(Expr item, Bounds count, int given, Notation notation) {
    const int max = count.max == kUnbounded ? kUnbounded : count.max - given;
    return builder.repeat(after(1, item, notation), {std::max(count.min - given, 0), max});
  }

  // A member or item with the separator that it needs if `given` came before it.
  Expr after(int given, Expr item, Notation notation) {
    return given == 0 ? item : builder.sequence({speller.separator(notation), item});
  }

  Builder& builder;
  Speller& speller;
  SchemaDocument& document;
  RuleTable<Goal> goals{builder};
  std::map<std::tuple<std::vector<const Automaton*>, Bounds, Notation>, Expr> strings;  // those without rivals
};

struct Texts {
  Automaton automaton;
  Bounds length;
};

// The strings that meet a goal, in pieces that do not overlap. Fails if an automaton grows too large.
std::vector<Texts> texts_of(SchemaDocument& document, const Goal& goal);

Expr number_rule(SchemaRules& rules, const Goal& goal);
Expr string_rule(SchemaRules& rules, const Goal& goal);
Expr array_rule(SchemaRules& rules, const Goal& goal);
Expr object_rule(SchemaRules& rules, const Goal& goal);

}  // namespace quern::grammar
