#include "text/chat/messages.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "base/json_field.h"
#include "base/json_parse.h"
#include "text/chat/markers.h"
#include "text/grammar/json_values.h"

namespace quern::chat {
namespace {

using grammar::Json;

std::string read_content(const Field& content, bool is_new, PictureReader* pictures) {
  if (content.is_text()) return content.text();
  if (content && !content.is_array()) content.reject("must be a string or an array of parts");
  PartJoiner joiner("\n", pictures);
  for (const Field& part : content.items()) {
    const std::string& type = part["type"].text();
    if (type == "text" || type == "input_text" || type == "output_text" || type == "refusal") {
      joiner.add_text(part[type == "refusal" ? "refusal" : "text"].text());
    } else if (type != "thinking" && type != "reasoning") {
      joiner.add_other(part, is_new);
    }
  }
  return joiner.take();
}

// A call that was cut off or malformed is in the history for good, so it counts as one without arguments.
Json read_arguments(const Field& arguments) {
  if (!arguments.is_text()) return arguments.is_object() ? arguments.object() : Json::object();
  try {
    if (Json parsed = parse_json(arguments.text(), arguments.path()); parsed.is_object()) return parsed;
    return Json::object();
  } catch (const FieldError&) {
    return Json::object();
  }
}

class MessageReader {
 public:
  explicit MessageReader(PictureReader* pictures) : pictures_(pictures) {}

  Json read(const Field& message, size_t index, bool is_last) {
    std::string role = message["role"].text();
    if (role == "developer") role = "system";
    if (role == "function") role = "tool";
    if (role != "system" && role != "user" && role != "assistant" && role != "tool")
      message["role"].reject(fmt::format("is '{}', not system, developer, user, assistant or tool", role));
    const Field content = message["content"];
    if (!content && role != "assistant" && role != "tool") content.reject("is missing");

    // Clients send a tool's images in a message from the user that follows the result.
    const bool is_new = is_last && role == "user" && !follows_result_;
    follows_result_ = role == "tool";
    const bool is_data = role == "tool" && content && !content.is_text() && !content.is_array();
    PictureReader* pictures = role == "assistant" ? nullptr : pictures_;
    Json result = {{"role", role},
                   {"content", is_data ? to_text(content.json()) : read_content(content, is_new, pictures)}};
    if (const Field name = message["name"]) result["name"] = name.text();
    if (role == "tool") link_result(result, message["tool_call_id"]);
    if (role != "assistant") return result;

    for (const std::string_view name : {"thinking", "reasoning", "reasoning_content"}) {
      if (message[name].is_text() && !message[name].text().empty()) result["reasoning_content"] = message[name].text();
    }
    calls_.clear();
    results_ = 0;
    for (const Field& call : message["tool_calls"].items()) result["tool_calls"].push_back(read_call(call, index));
    if (message["function_call"] && calls_.empty())
      result["tool_calls"].push_back(read_call(message["function_call"], index));
    return result;
  }

 private:
  Json read_call(const Field& call, size_t message_index) {
    const Field wrapped = call.either({"function", "custom"});
    const Field function = wrapped ? wrapped : call;
    const std::string name = function["name"].text_or("");
    const std::string id = call["id"].text_or(fmt::format("call_{}_{}", message_index, calls_.size()));
    calls_.push_back(id);
    names_[id] = name;

    Json result = call_json({.name = name, .id = id});
    result["function"]["arguments"] =
        call["custom"] ? Json{{"input", function["input"].text_or("")}} : read_arguments(function["arguments"]);
    return result;
  }

  // A result without an id answers the next call in order.
  void link_result(Json& result, const Field& given_id) {
    const std::string id = given_id.text_or(results_ < calls_.size() ? calls_[results_] : "");
    ++results_;
    result["tool_call_id"] = id;
    if (const auto name = names_.find(id); name != names_.end()) result["name"] = name->second;
  }

  PictureReader* pictures_;
  std::vector<std::string> calls_;  // the ids in the last assistant message
  size_t results_ = 0;              // since that message
  std::map<std::string, std::string> names_;
  bool follows_result_ = false;
};

}  // namespace

Json read_messages(const Json& messages, PictureReader* pictures) {
  const Field list(&messages, "messages");
  grammar::check_depth(list);
  MessageReader reader(pictures);
  Json result = Json::array();
  for (const Field& message : list.items())
    result.push_back(reader.read(message, result.size(), result.size() + 1 == messages.size()));
  if (result.empty()) list.reject("must not be empty");
  return result;
}

void check_tools(const Json& tools) {
  const Field list(&tools, "tools");
  grammar::check_depth(list);
  std::set<std::string> names;
  for (const Field& tool : list.items()) {
    tool.object();
    if (const Field type = tool["type"]) type.one_of({"function"});
    const Field function = tool["function"];
    function.object();
    const std::string& name = function["name"].text();
    if (name.empty() || name.size() > kMaxToolNameLength || !std::ranges::all_of(name, is_name_byte))
      function["name"].reject(fmt::format("must be 1 to {} letters, digits or _-.:/$", kMaxToolNameLength));
    if (!names.insert(name).second) function["name"].reject(fmt::format("is '{}', as in an earlier tool", name));
    if (const Field description = function["description"]) description.text();
    if (const Field parameters = function["parameters"]) parameters.object();
    function["strict"].flag_or(false);
  }
}

Json with_optional_members(Json tools) {
  for (Json& tool : tools) {
    Json& function = tool["function"];
    const auto fill = [](Json& member, const Json& blank) {
      if (member.is_null()) member = blank;
    };
    fill(function["description"], "");
    Json& parameters = function["parameters"];
    fill(parameters["type"], "object");
    fill(parameters["properties"], Json::object());
    fill(parameters["required"], Json::array());
    for (Json& property : parameters["properties"]) {
      if (property.is_object()) fill(property["description"], "");
    }
  }
  return tools;
}

Json call_json(const ToolCall& call) {
  return {{"id", call.id}, {"type", "function"}, {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
}

void add_paragraph(std::string& text, std::string_view more) {
  if (!text.empty() && !more.empty()) text += "\n\n";
  text += more;
}

}  // namespace quern::chat
