#include "text/chat/message_shape.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <string>

#include "text/chat/call_writer.h"
#include "text/chat/markers.h"

namespace quern::chat {
namespace {

using Json = nlohmann::ordered_json;

// The same id must always give the same one.
std::string short_id(const std::string& id) {
  constexpr size_t kLength = 9;
  constexpr std::string_view kDigits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  if (id.size() == kLength && std::ranges::all_of(id, is_alphanumeric)) return id;
  uint64_t hash = 0xCBF29CE484222325U;  // FNV-1a
  for (const uint8_t byte : id) hash = (hash ^ byte) * 0x100000001B3U;
  std::string result;
  for (; result.size() < kLength; hash /= kDigits.size()) result += kDigits[hash % kDigits.size()];
  return result;
}

void change_ids(Json& messages, IdForm form) {
  std::map<std::string, std::string> changed;
  int count = 0;
  for (Json& message : messages) {
    if (message.contains("tool_call_id")) {
      auto& id = message.at("tool_call_id").get_ref<std::string&>();
      const auto known = changed.find(id);
      id = known != changed.end() ? known->second : short_id(id);
    }
    if (!message.contains("tool_calls")) continue;
    for (Json& call : message.at("tool_calls")) {
      auto& id = call.at("id").get_ref<std::string&>();
      const auto& name = call.at("function").at("name").get_ref<const std::string&>();
      std::string& own = changed[id];
      id = own = form == IdForm::kShort ? short_id(id) : fmt::format("functions.{}:{}", name, count++);
    }
  }
}

}  // namespace

void MessageShape::apply(Json& messages) const {
  if (ids != IdForm::kAny) change_ids(messages, ids);
  for (Json& message : messages) {
    if (message.at("role") != "assistant") continue;
    if (message.contains("reasoning_content")) {
      const Json reasoning = message.at("reasoning_content");
      message["reasoning"] = reasoning;
      if (reasoning_as_part) {
        message["content"] = Json::array(
            {{{"type", "thinking"}, {"thinking", reasoning}}, {{"type", "text"}, {"text", message.at("content")}}});
      }
    } else if (reasoning_always) {
      message["reasoning_content"] = "";
    }
    if (!message.contains("tool_calls")) continue;
    if (null_beside_calls && message.at("content") == Json("")) message["content"] = nullptr;
    if (!arguments_as_text) continue;
    for (Json& call : message.at("tool_calls")) {
      Json& arguments = call.at("function").at("arguments");
      arguments = spaced_json(arguments);
    }
  }
}

}  // namespace quern::chat
