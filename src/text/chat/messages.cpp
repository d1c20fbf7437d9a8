#include "text/chat/messages.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "text/chat/call_markers.h"
#include "text/grammar/schema_document.h"
#include "text/json_size.h"

namespace quern::chat {
namespace {

using grammar::Json;

// Clients send null for what they leave out.
const Json* given(const Json& object, std::string_view name) {
  const Json* found = grammar::find_member(object, name);
  return found == nullptr || found->is_null() ? nullptr : found;
}

void require_object(const Json& value, std::string_view path) {
  if (!value.is_object()) fail("{} must be an object, not {}", path, value.type_name());
}

std::optional<std::string> optional_text(const Json& object, std::string_view name, std::string_view path) {
  const Json* value = given(object, name);
  if (value == nullptr) return std::nullopt;
  if (!value->is_string()) fail("{}.{} must be a string, not {}", path, name, value->type_name());
  return value->get_ref<const std::string&>();
}

std::string text(const Json& object, std::string_view name, std::string_view path) {
  std::optional<std::string> value = optional_text(object, name, path);
  if (!value) fail("{}.{} is missing", path, name);
  return std::move(*value);
}

// Of a tool or a call.
const Json& function_of(const Json& owner, const std::string& path) {
  require_object(owner, path);
  if (const auto type = optional_text(owner, "type", path); type && type != "function") {
    fail("{}.type is '{}', but only 'function' is supported", path, *type);
  }
  const Json* function = given(owner, "function");
  if (function == nullptr) fail("{}.function is missing", path);
  require_object(*function, path + ".function");
  return *function;
}

std::string read_content(const Json& content, const std::string& path) {
  if (content.is_string()) return content.get_ref<const std::string&>();
  if (!content.is_array()) fail("{} must be a string or an array of parts, not {}", path, content.type_name());
  std::string joined;
  for (size_t i = 0; i < content.size(); ++i) {
    const std::string part_path = fmt::format("{}[{}]", path, i);
    require_object(content[i], part_path);
    const std::string type = text(content[i], "type", part_path);
    if (type != "text" && type != "input_text" && type != "output_text" && type != "refusal") {
      fail("{}.type is '{}', but this model reads only text", part_path, type);
    }
    if (i > 0) joined += '\n';
    joined += text(content[i], type == "refusal" ? "refusal" : "text", part_path);
  }
  return joined;
}

Json read_arguments(const Json* arguments, const std::string& path) {
  if (arguments == nullptr) return Json::object();
  if (!arguments->is_string()) {
    require_object(*arguments, path);
    return *arguments;
  }
  const auto& source = arguments->get_ref<const std::string&>();
  if (std::ranges::all_of(source, is_space)) return Json::object();
  // An ordered object copies its members as it grows, so depth cannot wait until the end.
  if (measure_json(source, grammar::kMaxJsonDepth).too_deep)
    fail("{} is nested deeper than the limit of {}", path, grammar::kMaxJsonDepth);
  Json parsed = Json::parse(source, nullptr, false);
  if (!parsed.is_object()) fail("{} must hold a JSON object", path);
  return parsed;
}

class MessageReader {
 public:
  Json read(const Json& message, size_t index) {
    const std::string path = fmt::format("messages[{}]", index);
    require_object(message, path);
    std::string role = text(message, "role", path);
    if (role == "developer") role = "system";
    if (role == "function") role = "tool";
    if (role != "system" && role != "user" && role != "assistant" && role != "tool") {
      fail("{}.role is '{}', not system, developer, user, assistant or tool", path, role);
    }
    const Json* content = given(message, "content");
    if (content == nullptr && role != "assistant" && role != "tool") fail("{}.content is missing", path);

    Json result = Json::object();
    result["role"] = role;
    result["content"] = content != nullptr ? read_content(*content, path + ".content") : "";
    if (const auto name = optional_text(message, "name", path)) result["name"] = *name;
    if (role == "tool") link_result(result, optional_text(message, "tool_call_id", path));
    if (role != "assistant") return result;

    for (const std::string_view name : {"thinking", "reasoning", "reasoning_content"}) {
      if (const auto reasoning = optional_text(message, name, path); reasoning && !reasoning->empty()) {
        result["reasoning_content"] = *reasoning;
      }
    }
    calls_.clear();
    results_ = 0;
    if (const Json* calls = given(message, "tool_calls")) {
      if (!calls->is_array()) fail("{}.tool_calls must be an array, not {}", path, calls->type_name());
      for (const Json& call : *calls) {
        result["tool_calls"].push_back(read_call(call, fmt::format("{}.tool_calls[{}]", path, calls_.size()), index));
      }
    }
    return result;
  }

 private:
  Json read_call(const Json& call, const std::string& path, size_t message_index) {
    const Json& function = function_of(call, path);
    const std::string name = text(function, "name", path + ".function");
    const std::string id =
        optional_text(call, "id", path).value_or(fmt::format("call_{}_{}", message_index, calls_.size()));
    calls_.push_back(id);
    names_[id] = name;

    Json result = Json::object();
    result["id"] = id;
    result["type"] = "function";
    result["function"]["name"] = name;
    result["function"]["arguments"] = read_arguments(given(function, "arguments"), path + ".function.arguments");
    return result;
  }

  // A result without an id answers the next call in order.
  void link_result(Json& result, std::optional<std::string> id) {
    if (!id) id = results_ < calls_.size() ? calls_[results_] : "";
    ++results_;
    result["tool_call_id"] = *id;
    if (const auto name = names_.find(*id); name != names_.end()) result["name"] = name->second;
  }

  std::vector<std::string> calls_;  // the ids in the last assistant message
  size_t results_ = 0;              // since that message
  std::map<std::string, std::string> names_;
};

}  // namespace

Json read_messages(const Json& messages) {
  if (!messages.is_array()) fail("messages must be an array, not {}", messages.type_name());
  if (messages.empty()) fail("messages must not be empty");
  if (grammar::is_too_deep(messages)) fail("messages is nested deeper than the limit of {}", grammar::kMaxJsonDepth);
  MessageReader reader;
  Json result = Json::array();
  for (const Json& message : messages) result.push_back(reader.read(message, result.size()));
  return result;
}

void check_tools(const Json& tools) {
  if (!tools.is_array()) fail("tools must be an array, not {}", tools.type_name());
  if (grammar::is_too_deep(tools)) fail("tools is nested deeper than the limit of {}", grammar::kMaxJsonDepth);
  std::set<std::string> names;
  for (const Json& tool : tools) {
    const std::string path = fmt::format("tools[{}]", names.size());
    const Json& function = function_of(tool, path);
    const std::string name = text(function, "name", path + ".function");
    if (name.empty() || name.size() > kMaxToolNameLength || !std::ranges::all_of(name, is_name_byte)) {
      fail("{}.function.name must be 1 to {} letters, digits or _-.:/$", path, kMaxToolNameLength);
    }
    if (!names.insert(name).second) fail("{}.function.name is '{}', as in an earlier tool", path, name);
    optional_text(function, "description", path + ".function");
    if (const Json* parameters = given(function, "parameters"))
      require_object(*parameters, path + ".function.parameters");
  }
}

}  // namespace quern::chat
