// What a list of schemas says about a value, taken together. Only `accepts` looks into their choices.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "text/grammar/schema_document.h"

namespace quern::grammar {

// Validators differ: some check formats and others do not, and unevaluated* is followed here only in part. A value is
// sure to pass if it does on the strictest reading, and sure to fail if it does on the loosest.
enum class Leaning : uint8_t { kStrictest, kLoosest };

Types allowed_types(const AllOf& schemas);

// The shortest list of values that a const or enum gives, or null. Other keywords may rule some out.
const Values* listed_values(const AllOf& schemas);

Bounds bounds_of(const AllOf& schemas, Bounds Schema::* count);
NumberRange number_range(SchemaDocument& document, const AllOf& schemas);
std::vector<const Automaton*> patterns_of(const AllOf& schemas, Leaning leaning);

// A member's name, or else all names that no schema lists and that match exactly these patterns.
struct MemberKey {
  std::optional<std::string_view> name;
  std::vector<const Automaton*> matched;
};

AllOf property_schemas(SchemaDocument& document, const AllOf& schemas, const MemberKey& key, Leaning leaning);
AllOf name_schemas(SchemaDocument& document, const AllOf& schemas);

// How many of an array's first items have schemas of their own.
int prefix_length(const AllOf& schemas);
AllOf item_schemas(SchemaDocument& document, const AllOf& schemas, size_t index, Leaning leaning);

// Whether a value is valid.
bool accepts(SchemaDocument& document, const AllOf& schemas, const Json& value, Leaning leaning);

// Those of `types` that a short search does not show to have no valid value.
Types possible_types(SchemaDocument& document, const AllOf& schemas, Types types);

// Whether it is plain that no value of these types satisfies both, or that all that satisfy `own` satisfy `other`.
bool are_apart(SchemaDocument& document, const AllOf& own, const AllOf& other, Types types);
bool implies(SchemaDocument& document, const AllOf& own, const AllOf& other);

}  // namespace quern::grammar
