#include "text/chat/messages.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "base/json_field.h"
#include "base/json_parse.h"
#include "text/chat/call_markers.h"
#include "text/grammar/json_values.h"

namespace quern::chat {
namespace {

using grammar::Json;

// Of a tool or a call.
Field function_of(const Field& owner) {
  owner.object();
  if (const Field type = owner["type"]) type.one_of({"function"});
  owner["function"].object();
  return owner["function"];
}

std::string read_content(const Field& content) {
  if (content.is_text()) return content.text();
  if (content && !content.is_array()) content.reject("must be a string or an array of parts");
  std::string joined;
  for (bool first = true; const Field& part : content.items()) {
    const std::string& type = part["type"].text();
    if (type != "text" && type != "input_text" && type != "output_text" && type != "refusal")
      part["type"].reject(fmt::format("is '{}', but this model reads only text", type));
    if (!std::exchange(first, false)) joined += '\n';
    joined += part[type == "refusal" ? "refusal" : "text"].text();
  }
  return joined;
}

Json read_arguments(const Field& arguments) {
  if (!arguments.is_text()) return arguments ? arguments.object() : Json::object();
  if (std::ranges::all_of(arguments.text(), is_space)) return Json::object();
  Json parsed = parse_json(arguments.text(), arguments.path());
  if (!parsed.is_object()) arguments.reject("must hold a JSON object");
  return parsed;
}

class MessageReader {
 public:
  Json read(const Field& message, size_t index) {
    std::string role = message["role"].text();
    if (role == "developer") role = "system";
    if (role == "function") role = "tool";
    if (role != "system" && role != "user" && role != "assistant" && role != "tool")
      message["role"].reject(fmt::format("is '{}', not system, developer, user, assistant or tool", role));
    const Field content = message["content"];
    if (!content && role != "assistant" && role != "tool") content.reject("is missing");

    Json result = {{"role", role}, {"content", read_content(content)}};
    if (const Field name = message["name"]) result["name"] = name.text();
    if (role == "tool") link_result(result, message["tool_call_id"]);
    if (role != "assistant") return result;

    for (const std::string_view name : {"thinking", "reasoning", "reasoning_content"}) {
      if (std::string reasoning = message[name].text_or(""); !reasoning.empty())
        result["reasoning_content"] = std::move(reasoning);
    }
    calls_.clear();
    results_ = 0;
    for (const Field& call : message["tool_calls"].items()) result["tool_calls"].push_back(read_call(call, index));
    return result;
  }

 private:
  Json read_call(const Field& call, size_t message_index) {
    const Field function = function_of(call);
    const std::string& name = function["name"].text();
    const std::string id = call["id"].text_or(fmt::format("call_{}_{}", message_index, calls_.size()));
    calls_.push_back(id);
    names_[id] = name;

    Json result = call_json({.name = name, .id = id});
    result["function"]["arguments"] = read_arguments(function["arguments"]);
    return result;
  }

  // A result without an id answers the next call in order.
  void link_result(Json& result, const Field& given_id) {
    const std::string id = given_id.text_or(results_ < calls_.size() ? calls_[results_] : "");
    ++results_;
    result["tool_call_id"] = id;
    if (const auto name = names_.find(id); name != names_.end()) result["name"] = name->second;
  }

  std::vector<std::string> calls_;  // the ids in the last assistant message
  size_t results_ = 0;              // since that message
  std::map<std::string, std::string> names_;
};

}  // namespace

Json read_messages(const Json& messages) {
  const Field list(&messages, "messages");
  grammar::check_depth(list);
  MessageReader reader;
  Json result = Json::array();
  for (const Field& message : list.items()) result.push_back(reader.read(message, result.size()));
  if (result.empty()) list.reject("must not be empty");
  return result;
}

void check_tools(const Json& tools) {
  const Field list(&tools, "tools");
  grammar::check_depth(list);
  std::set<std::string> names;
  for (const Field& tool : list.items()) {
    const Field function = function_of(tool);
    const std::string& name = function["name"].text();
    if (name.empty() || name.size() > kMaxToolNameLength || !std::ranges::all_of(name, is_name_byte))
      function["name"].reject(fmt::format("must be 1 to {} letters, digits or _-.:/$", kMaxToolNameLength));
    if (!names.insert(name).second) function["name"].reject(fmt::format("is '{}', as in an earlier tool", name));
    if (const Field description = function["description"]) description.text();
    if (const Field parameters = function["parameters"]) parameters.object();
  }
}

Json call_json(const ToolCall& call) {
  return {{"id", call.id}, {"type", "function"}, {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
}

void add_paragraph(std::string& text, std::string_view more) {
  if (!text.empty() && !more.empty()) text += "\n\n";
  text += more;
}

}  // namespace quern::chat
