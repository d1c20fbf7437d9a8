#include "text/chat/message_fitter.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>

#include "base/error.h"
#include "base/json_parse.h"
#include "text/chat/call_markers.h"
#include "text/chat/messages.h"

namespace quern::chat {
namespace {

using Json = nlohmann::ordered_json;

constexpr CallMarkers kResultMarkers = {"<tool_response>", "</tool_response>"};
constexpr std::string_view kWrittenMarkers[] = {
    call_markers(CallSyntax::kLfm2).start,
    call_markers(CallSyntax::kLfm2).end,
    call_markers(CallSyntax::kQwenJson).start,
    call_markers(CallSyntax::kQwenJson).end,
    kResultMarkers.start,
    kResultMarkers.end,
};

std::string& text_of(Json& message, const char* field) { return message.at(field).get_ref<std::string&>(); }

// With the spaces of Python's json.dumps and repr, which is what models were trained on.
std::string spaced(const Json& value, bool python) {
  if (python && value.is_null()) return "None";
  if (python && value.is_boolean()) return value.get<bool>() ? "True" : "False";
  if (!value.is_structured()) return to_text(value);
  std::string items;
  for (auto item = value.begin(); item != value.end(); ++item) {
    if (item != value.begin()) items += ", ";
    if (value.is_object()) items += to_text(item.key()) + ": ";
    items += spaced(*item, python);
  }
  return value.is_object() ? "{" + items + "}" : "[" + items + "]";
}

// Mistral's templates take only ids of 9 letters and digits. The same id must always give the same one.
void shorten_id(std::string& id) {
  constexpr size_t kLength = 9;
  constexpr std::string_view kDigits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  if (id.size() == kLength && std::ranges::all_of(id, is_alphanumeric)) return;
  uint64_t hash = 0xCBF29CE484222325U;  // FNV-1a
  for (const uint8_t byte : id) hash = (hash ^ byte) * 0x100000001B3U;
  for (id.clear(); id.size() < kLength; hash /= kDigits.size()) id += kDigits[hash % kDigits.size()];
}

// Gives each call a message of its own, followed by its result.
Json one_call_at_a_time(Json messages) {
  Json result = Json::array();
  for (size_t at = 0; at < messages.size();) {
    Json& message = messages[at++];
    if (!message.contains("tool_calls")) {
      result.push_back(std::move(message));
      continue;
    }
    std::multimap<std::string, Json> answers;
    for (; at < messages.size() && messages[at].at("role") == "tool"; ++at) {
      const std::string id = text_of(messages[at], "tool_call_id");
      answers.emplace(id, std::move(messages[at]));
    }
    Json calls = std::move(message.at("tool_calls"));
    for (Json& call : calls) {
      message["tool_calls"] = Json::array({call});
      result.push_back(std::exchange(message, {{"role", "assistant"}, {"content", ""}}));
      if (auto answer = answers.extract(text_of(call, "id"))) result.push_back(std::move(answer.mapped()));
    }
    for (auto& [id, answer] : answers) result.push_back(std::move(answer));
  }
  return result;
}

}  // namespace

void append(MarkedText& prompt, std::string_view text, bool literal) {
  if (literal && !text.empty()) prompt.literal.push_back({prompt.text.size(), prompt.text.size() + text.size()});
  prompt.text += text;
}

MessageFitter::MessageFitter(const TemplateTraits& traits) : traits_(traits) {
  std::random_device source;
  for (int i = 0; i < 4; ++i) secret_ += fmt::format("q{:08x}", source());
}

std::string MessageFitter::stand_in(std::string_view marker) const {
  return secret_ + std::to_string(std::ranges::find(kWrittenMarkers, marker) - std::begin(kWrittenMarkers));
}

MarkedText MessageFitter::restore_markers(MarkedText rendered) const {
  if (rendered.text.find(secret_) == std::string::npos) return rendered;
  const std::string_view text = rendered.text;
  MarkedText result;
  size_t done = 0;
  for (const auto [begin, end] : rendered.literal) {
    append(result, text.substr(done, begin - done), false);
    std::string_view rest = text.substr(begin, end - begin);
    for (size_t at = rest.find(secret_); at < rest.size() && at + secret_.size() < rest.size();
         at = rest.find(secret_)) {
      append(result, rest.substr(0, at), true);
      const size_t index = rest[at + secret_.size()] - '0';
      if (index < std::size(kWrittenMarkers)) append(result, kWrittenMarkers[index], false);
      rest.remove_prefix(at + secret_.size() + 1);
    }
    append(result, rest, true);
    done = end;
  }
  append(result, text.substr(done), false);
  return result;
}

std::string MessageFitter::written_calls(const Json& calls) const {
  const std::string start = stand_in(call_markers(traits_.calls).start);
  const std::string end = stand_in(call_markers(traits_.calls).end);
  const bool python = traits_.calls == CallSyntax::kLfm2;
  std::string text;
  for (const Json& call : calls) {
    const Json& function = call.at("function");
    if (!text.empty()) text += python ? ", " : "\n";
    if (!python) {
      text += fmt::format("{}\n{}\n{}", start, spaced(function, false), end);
      continue;
    }
    std::string arguments;
    for (const auto& [key, value] : function.at("arguments").get_ref<const Json::object_t&>()) {
      arguments += fmt::format("{}{}={}", arguments.empty() ? "" : ", ", key, spaced(value, true));
    }
    text += fmt::format("{}({})", function.at("name").get_ref<const std::string&>(), arguments);
  }
  return python ? fmt::format("{}[{}]{}", start, text, end) : text;
}

std::string MessageFitter::tool_instructions(const Json& tools) const {
  if (traits_.calls != CallSyntax::kQwenJson) return "List of tools: " + spaced(tools, false);
  std::string text = "You can use these tools:\n";
  for (const Json& tool : tools) text += spaced(tool.at("function"), false) + "\n";
  const CallMarkers markers = call_markers(traits_.calls);
  return text + fmt::format("\nTo use one, write this and wait for its result:\n{}\n{}\n{}", stand_in(markers.start),
                            R"({"name": "the tool's name", "arguments": {"a parameter": "its value"}})",
                            stand_in(markers.end));
}

void MessageFitter::fit_tool_message(Json& message) const {
  const bool is_result = message.at("role") == "tool";
  if (is_result && !traits_.shows_results) {
    message["role"] = "user";
    message["content"] = fmt::format("{}\n{}\n{}", stand_in(kResultMarkers.start), text_of(message, "content"),
                                     stand_in(kResultMarkers.end));
  }
  if (is_result && traits_.calls == CallSyntax::kMistral) shorten_id(text_of(message, "tool_call_id"));
  if (!message.contains("tool_calls")) return;
  if (traits_.calls == CallSyntax::kMistral) {
    for (Json& call : message.at("tool_calls")) shorten_id(text_of(call, "id"));
  }
  if (!traits_.shows_calls) {
    std::string& content = text_of(message, "content");
    if (!content.empty() && traits_.calls != CallSyntax::kLfm2) content += '\n';
    content += written_calls(message.at("tool_calls"));
    message.erase("tool_calls");
  }
}

Json MessageFitter::fit(Json messages, const Json* tools) const {
  if (!traits_.shows_parallel_calls) messages = one_call_at_a_time(std::move(messages));

  size_t at = 0;
  std::string system;
  for (; at < messages.size() && messages[at].at("role") == "system"; ++at) {
    add_paragraph(system, text_of(messages[at], "content"));
  }
  if (tools != nullptr && !traits_.shows_tools) add_paragraph(system, tool_instructions(*tools));

  Json result = Json::array();
  if (!system.empty() || (at > 0 && traits_.shows_system)) {
    result.push_back({{"role", traits_.shows_system ? "system" : "user"}, {"content", system}});
  }
  for (; at < messages.size(); ++at) {
    Json& message = messages[at];
    fit_tool_message(message);
    if (message.at("role") == "system" && !traits_.shows_later_system) message["role"] = "user";

    if (traits_.needs_alternation && !result.empty() && !result.back().contains("tool_calls")) {
      const std::string& role = text_of(message, "role");
      const std::string& last_role = text_of(result.back(), "role");
      // Such templates do not count calls and results, so a user's message cannot follow a result either.
      if ((role == last_role && role != "tool") || (role == "user" && last_role == "tool")) {
        add_paragraph(text_of(result.back(), "content"), text_of(message, "content"));
        if (message.contains("tool_calls")) result.back()["tool_calls"] = std::move(message.at("tool_calls"));
        continue;
      }
    }
    result.push_back(std::move(message));
  }
  return result;
}

}  // namespace quern::chat
