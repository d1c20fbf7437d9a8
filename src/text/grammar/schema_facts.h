// What a list of schemas says about a value, taken together. None of this looks into anyOf or oneOf, except `accepts`.
#pragma once

#include <optional>

#include "text/grammar/builder.h"
#include "text/grammar/numbers.h"
#include "text/grammar/schema_document.h"

namespace quern::grammar {

// A set of JSON's types. A number is an integer or a fraction.
using Types = unsigned;
enum Type : Types {
  kNull = 1,
  kBoolean = 2,
  kInteger = 4,
  kFraction = 8,
  kString = 16,
  kArray = 32,
  kObject = 64,
  kNumber = kInteger | kFraction,
  kAnyType = 127,
};

Types type_of(const Json& value);
Types types_named(const Json& names);  // the value of `type`; unknown names add nothing
Types allowed_types(const Schemas& schemas);

// The first schema that has the keyword, or null.
const Json* first_with(const Schemas& schemas, std::string_view keyword);

// The values that the first const or enum lists. Other keywords may rule some out.
std::optional<std::vector<const Json*>> listed_values(const Schemas& schemas);

// From the keywords min<what> and max<what>.
Bounds count_bounds(const Schemas& schemas, std::string_view what);

NumberRange number_range(SchemaDocument& document, const Schemas& schemas);

// The texts that every pattern and format matches.
Automaton string_texts(SchemaDocument& document, const Schemas& schemas);

std::vector<std::string> required_names(const Schemas& schemas);
Schemas property_schemas(SchemaDocument& document, const Schemas& schemas, const std::string& name);
Schemas name_schemas(SchemaDocument& document, const Schemas& schemas);

// How many of an array's first items have schemas of their own.
size_t prefix_length(const Schemas& schemas);
Schemas item_schemas(SchemaDocument& document, const Schemas& schemas, size_t index);

// Whether a value is valid.
bool accepts(SchemaDocument& document, const Schemas& schemas, const Json& value);

}  // namespace quern::grammar
