// Checks the messages and tools that clients send, and brings them to one form.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "base/json_field.h"
#include "text/chat/parts.h"
#include "text/chat/reply_parser.h"

namespace quern::chat {

// Every message comes back with a string for `content`, and `developer` as `system`. Every call has an id and an object
// for its arguments, and every result the id and name of its call, where there is one.
nlohmann::ordered_json read_messages(const nlohmann::ordered_json& messages, PictureReader* pictures = nullptr);

void check_tools(const nlohmann::ordered_json& tools);

// Checked tools, with blank descriptions and parameters where they have none, since many templates fail without them.
nlohmann::ordered_json with_optional_members(nlohmann::ordered_json tools);

// As an item of a message's `tool_calls`.
nlohmann::ordered_json call_json(const ToolCall& call);

// Appends `more`, after a blank line if neither is empty.
void add_paragraph(std::string& text, std::string_view more);

}  // namespace quern::chat
