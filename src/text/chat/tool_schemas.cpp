#include "text/chat/tool_schemas.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace quern::chat {
namespace {

using grammar::find_member;
using grammar::Json;
using grammar::Schemas;
using grammar::Types;

// Adds every schema that may apply along with these. A tool's schema has not been checked, so nothing is assumed.
Schemas with_alternatives(const Json& root, Schemas schemas) {
  constexpr size_t kMaxSchemas = 256;
  for (size_t i = 0; i < schemas.size(); ++i) {
    const auto add = [&schemas](const Json* schema) {
      if (schema != nullptr && schemas.size() < kMaxSchemas && std::ranges::count(schemas, schema) == 0) {
        schemas.push_back(schema);
      }
    };
    for (const std::string_view keyword : {"anyOf", "oneOf", "allOf"}) {
      if (const Json* options = find_member(*schemas[i], keyword)) {
        for (const Json& option : *options) add(&option);
      }
    }
    if (const Json* reference = find_member(*schemas[i], "$ref"); reference != nullptr && reference->is_string()) {
      add(grammar::find_reference(root, reference->get_ref<const std::string&>()));
    }
  }
  return schemas;
}

}  // namespace

const Json* find_function(const Json& tools, std::string_view name) {
  for (const Json& tool : tools) {
    const Json* function = find_member(tool, "function");
    const Json* own = function != nullptr ? find_member(*function, "name") : nullptr;
    if (own != nullptr && own->is_string() && own->get_ref<const std::string&>() == name) return function;
  }
  return nullptr;
}

Types parameter_types(const Json& function, std::string_view name) {
  const Json* root = find_member(function, "parameters");
  if (root == nullptr) return grammar::kAnyType;
  Schemas declared;
  Schemas undeclared;
  for (const Json* schema : with_alternatives(*root, {root})) {
    const Json* properties = find_member(*schema, "properties");
    if (const Json* own = properties != nullptr ? find_member(*properties, name) : nullptr) declared.push_back(own);
    if (const Json* other = find_member(*schema, "additionalProperties")) undeclared.push_back(other);
  }
  Types types = 0;
  for (const Json* schema : with_alternatives(*root, declared.empty() ? undeclared : declared)) {
    if (const Json* names = find_member(*schema, "type")) types |= grammar::types_named(*names);
    types |= grammar::listed_types(*schema);
  }
  return types != 0 ? types : grammar::kAnyType;
}

Types type_of_json(std::string_view json) {
  switch (json[0]) {
    case '"': return grammar::kString;
    case '{': return grammar::kObject;
    case '[': return grammar::kArray;
    case 'n': return grammar::kNull;
    case 't':
    case 'f': return grammar::kBoolean;
    default: return json.find_first_of(".eE") == std::string_view::npos ? grammar::kInteger : grammar::kFraction;
  }
}

}  // namespace quern::chat
