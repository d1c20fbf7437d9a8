// What the tools' definitions tell a reader of calls.
#pragma once

#include <string_view>

#include "text/grammar/json_values.h"

namespace quern::chat {

// The `function` of the tool with this name, or null.
const grammar::Json* find_function(const grammar::Json& tools, std::string_view name);

// The types that a parameter's schema mentions, or all if it mentions none.
grammar::Types parameter_types(const grammar::Json& function, std::string_view name);

// Of a value in compact JSON, which is not empty.
grammar::Types type_of_json(std::string_view json);

}  // namespace quern::chat
