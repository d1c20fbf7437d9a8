// Questions about JSON values, which need no schema to have been read.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "base/exact_number.h"
#include "base/json_field.h"

namespace quern::grammar {

using Json = nlohmann::ordered_json;
using Values = std::vector<const Json*>;
using Schemas = Values;  // as they were given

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
Types types_named(const Json& names);    // the value of `type`; unknown names add nothing
Types listed_types(const Json& schema);  // those of the values of its const or enum

ExactNumber number_of(const Json& value);

// A text that two values share exactly when they are equal: 1.0 equals 1, and the order of members does not count.
std::string canonical(const Json& value);

// A member of an object, or null.
const Json* find_member(const Json& object, std::string_view name);

// What a reference such as #/$defs/Pet leads to, or null.
const Json* find_reference(const Json& root, std::string_view reference);

// Copying and printing JSON recurse, so outside data is checked with one of these first.
bool is_too_deep(const Json& value, int depth = 0);
void check_depth(const Field& field);

}  // namespace quern::grammar
