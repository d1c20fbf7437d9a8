// Checks the messages and tools that clients send, and brings them to one form.
#pragma once

#include <nlohmann/json_fwd.hpp>

namespace quern::chat {

// Every message comes back with a string for `content`, and `developer` as `system`. Every call has an id and an object
// for its arguments, and every result the id and name of its call, where there is one.
nlohmann::ordered_json read_messages(const nlohmann::ordered_json& messages);

void check_tools(const nlohmann::ordered_json& tools);

}  // namespace quern::chat
