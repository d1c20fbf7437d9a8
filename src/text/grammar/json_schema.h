#pragma once

#include <nlohmann/json_fwd.hpp>

#include "text/grammar/grammar.h"

namespace quern {

// A grammar whose every text is JSON that is valid against `schema`. Each keyword is enforced, is an annotation, or
// gives an Error with its name and path. For any object at all, pass {"type": "object"}.
Grammar grammar_from_schema(const nlohmann::ordered_json& schema);

}  // namespace quern
