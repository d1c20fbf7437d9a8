#include "text/chat/message_fitter.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "text/chat/call_writer.h"
#include "text/chat/markers.h"
#include "text/chat/messages.h"

namespace quern::chat {
namespace {

using Json = nlohmann::ordered_json;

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

std::string MessageFitter::stand_in(std::string_view marker) const {
  return has_tag(marker) ? stand_ins_.hide(marker) : std::string(marker);
}

MarkedText MessageFitter::restore_markers(MarkedText rendered) const {
  return stand_ins_.restore(std::move(rendered),
                            [](const std::string& marker, MarkedText& prompt) { prompt.text += marker; });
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
