#pragma once

#include <string>
#include <vector>

#include "text/grammar/schema_slot.h"

namespace quern::grammar {

// Members whose names no schema lists, and to which the same schemas apply.
struct OtherMembers {
  Expr member;
  Slot slot;
};

// Whether an object gets members beyond the named ones. Once a schema lists properties, it has to ask for more.
bool is_open(const AllOf& schemas);

// Sorts all names but `taken` by the patterns that they match. If the goal has patterns, a name that matches none is
// written only where a schema asks for that.
std::vector<OtherMembers> other_members(SchemaRules& rules, const Goal& goal, const std::vector<std::string>& taken);

}  // namespace quern::grammar
