#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "text/chat/dialect.h"

namespace quern::chat {

// With the spaces of Python's json.dumps, which is what models were trained on.
std::string spaced_json(const nlohmann::ordered_json& value);

// A message's `tool_calls` as a model would write them. `spell` gives what is written for each stretch of a marker.
std::string write_calls(const CallSyntax& syntax, const nlohmann::ordered_json& calls,
                        const std::function<std::string(std::string_view)>& spell);

}  // namespace quern::chat
