#include "server/routes/response_tools.h"

#include <algorithm>

#include "text/chat/messages.h"

namespace quern::server {
namespace {

std::string joined_name(const std::string& space, const std::string& name) {
  return space.empty() || space.ends_with("__") ? space + name : space + "__" + name;
}

void add_tool(const Field& tool, const std::string& space, Chat& chat, ResponseTools& known) {
  const std::string& type = tool["type"].text();
  if (type != "function" && type != "custom") return;  // the others run at OpenAI
  const std::string name = joined_name(space, tool["name"].text());
  known[name] = {tool["name"].text(), space, type == "custom"};
  chat.add_tool(name, tool, tool["parameters"]);
  if (type == "function") return;

  Json input = {{"type", "string"}};
  if (const Field definition = tool["format"]["definition"]) {
    input["description"] =
        fmt::format("It must match this {} grammar:\n{}", tool["format"]["syntax"].text_or("lark"), definition.text());
  }
  chat.tools.back()["function"]["parameters"] = {
      {"type", "object"}, {"properties", {{"input", std::move(input)}}}, {"required", Json::array({"input"})}};
}

}  // namespace

ResponseTools read_response_tools(const Field& body, Chat& chat) {
  ResponseTools known;
  for (const Field& tool : body["tools"].items()) {
    if (tool["type"].text() != "namespace") {
      add_tool(tool, "", chat, known);
      continue;
    }
    for (const Field& member : tool["tools"].items()) add_tool(member, tool["name"].text(), chat, known);
  }
  const Field choice = body["tool_choice"];
  read_tool_choice(choice, choice.is_text() ? choice : choice["name"], chat.options);
  if (chat.options.tool_choice == ToolChoice::kNamed) chat.options.tool_name = offered_name(choice);
  chat.options.parallel_calls = body["parallel_tool_calls"].flag_or(true);
  return known;
}

std::string offered_name(const Field& item) {
  return joined_name(item["namespace"].text_or(""), item["name"].text_or(""));
}

std::string take_custom_input(std::string_view arguments, size_t& done) {
  constexpr std::string_view kStart = R"({"input":")";
  if (!arguments.starts_with(kStart)) return {};
  const size_t begin = std::max(done, kStart.size());
  // The parser never gives half of an escape.
  done = begin;
  while (done < arguments.size() && arguments[done] != '"') done += arguments[done] == '\\' ? 2 : 1;
  const Json text = Json::parse(fmt::format("\"{}\"", arguments.substr(begin, done - begin)), nullptr, false);
  return text.is_string() ? text.get<std::string>() : std::string();
}

}  // namespace quern::server
