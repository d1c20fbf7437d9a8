// Choices are settled one at a time, each giving a goal for each of its options. In the end a goal is plain: the
// keywords of its schemas all apply to the value directly, and so do those of its rivals.
#pragma once

#include <compare>
#include <functional>
#include <optional>
#include <vector>

#include "text/grammar/notation.h"
#include "text/grammar/schema_facts.h"

namespace quern::grammar {

// Schemas of which a value must fail at least one, such as another option of a oneOf. Leaving out one of their
// keywords only rules out more values, so it never lets an invalid one through.
struct Rival {
  AllOf schemas;
  std::vector<const Choice*> settled;
  auto operator<=>(const Rival&) const = default;
};

// What one rule must match.
struct Goal {
  AllOf schemas;
  Notation notation;
  Types types = kAnyType;
  std::vector<const Choice*> settled;
  std::vector<Rival> rivals;
  auto operator<=>(const Goal&) const = default;
};

// The steps that a copy takes.
size_t weight_of(const Goal& goal);

// The types to write. A schema with `properties` but no `type` also allows 3 and "x", which its author hardly wants.
Types wanted_types(const Goal& goal);

// Goals that together stand for this one, each with a further choice settled; none if it is plain. A goal that lists
// its values is not to be split, since each can be judged whole.
std::optional<std::vector<Goal>> split(SchemaDocument& document, const Goal& goal);

// Splits a goal to the end, and returns whether `test` holds for each result. It stops at the first that fails.
bool all_plain_goals(SchemaDocument& document, const Goal& goal, const std::function<bool(const Goal&)>& test);

// The goal for one type, without the rivals that no value of that type could satisfy.
Goal for_types(SchemaDocument& document, const Goal& goal, Types types);

// Those of the candidates that meet the goal.
Values valid_values(SchemaDocument& document, const Goal& goal, const Values& candidates);

// Null, true and false, as far as they are of these types.
Values constants_of(Types types);

}  // namespace quern::grammar
