// The JSON of request bodies and of streamed events.
#pragma once

#include <nlohmann/json.hpp>

#include "base/json_field.h"
#include "base/json_parse.h"
#include "server/http/quota.h"

namespace quern::server {

using Json = nlohmann::ordered_json;

// The object, or the list, in `text`. Its limits are checked, and `memory` is grown to cover it, before anything is
// built.
Json parse_body(std::string_view text, Reservation& memory, bool is_list = false);

std::string json_line(const Json& value);
std::string data_event(const Json& value);
// The event takes its name from the member `type`.
std::string named_event(const Json& value);

}  // namespace quern::server
