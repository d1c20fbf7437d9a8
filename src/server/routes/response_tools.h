// The tools of /v1/responses. A model knows only functions, so the other kinds are offered as functions.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "server/routes/reading.h"

namespace quern::server {

// How the client knows a tool.
struct ResponseTool {
  std::string name;
  std::string space;       // the namespace that it is in, if any
  bool is_custom = false;  // it takes one text, which the model writes as the parameter `input`
};

// By the names that the model is given.
using ResponseTools = std::map<std::string, ResponseTool>;

// Adds the request's tools and tool choice to `chat`.
ResponseTools read_response_tools(const Field& body, Chat& chat);

// The name that the model is given for the tool that a past call or a tool choice names.
std::string offered_name(const Field& item);

// The text in a custom tool's arguments, or in the part of them that has come. `done` is how much of them earlier calls
// have read.
std::string take_custom_input(std::string_view arguments, size_t& done);

}  // namespace quern::server
