#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "text/grammar/grammar.h"

namespace quern {

// A line for the log about each keyword that a grammar does not enforce.
using Unenforced = std::vector<std::string>;

// A grammar whose every text is JSON that is valid against `schema`. For any object at all, pass {"type": "object"}.
// A keyword that cannot be enforced gives an Error with its name and path. If there is an `unenforced`, that message is
// added to it instead, and the grammar enforces the rest; then no schema gives an Error.
Grammar grammar_from_schema(const nlohmann::ordered_json& schema, Unenforced* unenforced = nullptr);

}  // namespace quern
