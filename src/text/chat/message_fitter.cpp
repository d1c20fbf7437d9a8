#include "text/chat/message_fitter.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <random>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "text/chat/call_writer.h"
#include "text/chat/markers.h"
#include "text/chat/messages.h"

namespace quern::chat {
namespace {

using Json = nlohmann::ordered_json;

constexpr char kStandInEnd = 'z';

std::string& text_of(Json& message, const char* field) { return message.at(field).get_ref<std::string&>(); }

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

MessageFitter::MessageFitter(TemplateTraits traits) : traits_(std::move(traits)) {
  std::random_device source;
  for (int i = 0; i < 4; ++i) secret_ += fmt::format("q{:08x}", source());
}

// The secret, the marker in hexadecimal and a last letter: no filter of a template changes any of that.
std::string MessageFitter::stand_in(std::string_view marker) const {
  if (!has_tag(marker)) return std::string(marker);
  std::string text = secret_;
  for (const uint8_t byte : marker) text += fmt::format("{:02x}", byte);
  return text + kStandInEnd;
}

MarkedText MessageFitter::restore_markers(MarkedText rendered) const {
  if (rendered.text.find(secret_) == std::string::npos) return rendered;
  const std::string_view text = rendered.text;
  MarkedText result;
  size_t done = 0;
  for (const auto [begin, end] : rendered.literal) {
    append(result, text.substr(done, begin - done), false);
    std::string_view rest = text.substr(begin, end - begin);
    for (size_t at = rest.find(secret_); at != std::string_view::npos; at = rest.find(secret_)) {
      append(result, rest.substr(0, at), true);
      rest.remove_prefix(at + secret_.size());
      std::string marker;
      while (const std::optional<uint32_t> byte = take_hex(rest, 2)) marker += static_cast<char>(*byte);
      if (take_prefix(rest, {&kStandInEnd, 1})) append(result, marker, false);
    }
    append(result, rest, true);
    done = end;
  }
  append(result, text.substr(done), false);
  return result;
}

std::string MessageFitter::written_calls(const Json& calls) const {
  return write_calls(traits_.dialect->calls, calls, [this](std::string_view marker) { return stand_in(marker); });
}

std::string MessageFitter::tool_instructions(const Json& tools) const {
  if (traits_.dialect->calls.arguments == ArgumentSyntax::kPython) return "List of tools: " + spaced_json(tools);
  std::string text = "You can use these tools:\n";
  for (const Json& tool : tools) text += spaced_json(tool.at("function")) + "\n";
  Json example = call_json({.name = "the tool's name", .id = "abcdefghi"});
  example["function"]["arguments"] = {{"a parameter", "its value"}};
  return text + "\nTo use one, write this and wait for its result:\n" + written_calls(Json::array({example}));
}

void MessageFitter::fit_tool_message(Json& message) const {
  if (message.at("role") == "tool" && !traits_.shows_results) {
    message["role"] = "user";
    message["content"] = fmt::format("{}\n{}\n{}", stand_in("<tool_response>"), text_of(message, "content"),
                                     stand_in("</tool_response>"));
  }
  if (!message.contains("tool_calls")) return;
  if (!traits_.shows_calls) {
    std::string& content = text_of(message, "content");
    if (!content.empty() && traits_.dialect->calls.arguments != ArgumentSyntax::kPython) content += '\n';
    content += written_calls(message.at("tool_calls"));
    message.erase("tool_calls");
  } else if (!traits_.shows_text_with_calls && !text_of(message, "content").empty()) {
    std::string reasoning = message.value("reasoning_content", "");
    add_paragraph(reasoning, std::exchange(text_of(message, "content"), {}));
    message["reasoning_content"] = std::move(reasoning);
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
    if (traits_.needs_user_first && message.at("role") != "user" &&
        (result.empty() || (result.size() == 1 && result[0].at("role") == "system"))) {
      result.push_back({{"role", "user"}, {"content", ""}});
    }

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
  traits_.shape.apply(result);
  return result;
}

Json MessageFitter::as_transcript(const Json& fitted) {
  Json result = Json::array();
  std::string text;
  for (const Json& message : fitted) {
    const auto& role = message.at("role").get_ref<const std::string&>();
    const Json& content = message.at("content");
    const Json& words = content.is_array() ? content.back().at("text") : content;
    if (role == "system") {
      result.push_back(message);
    } else {
      add_paragraph(text, fmt::format("{}: {}", role, words.get_ref<const std::string&>()));
    }
  }
  result.push_back({{"role", "user"}, {"content", std::move(text)}});
  return result;
}

}  // namespace quern::chat
