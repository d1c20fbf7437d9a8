#include "cli/flags/template_flags.h"

#include "base/error.h"
#include "cli/console.h"
#include "cli/flags/values.h"
#include "text/chat/chat_template.h"
#include "text/chat/guessed_template.h"

namespace quern::cli {
namespace {

// From chat_template.json or tokenizer_config.json, which hold one template or a list of named ones.
std::string template_in(const nlohmann::ordered_json& settings) {
  const auto found = settings.find("chat_template");
  if (found == settings.end()) fail("the chat template is a JSON object, but has no \"chat_template\" in it");
  if (found->is_string()) return found->get<std::string>();
  for (const auto& named : *found) {
    if (!named.contains("name") || named["name"] != "default" || !named.contains("template") ||
        !named["template"].is_string())
      continue;
    if (found->size() > 1) warn("of the chat templates given, only the one named \"default\" is used");
    return named["template"].get<std::string>();
  }
  fail("\"chat_template\" must be a text, or a list with a template named \"default\"");
}

}  // namespace

void TemplateFlags::add_to(Flags& flags) {
  source.add_to(flags, "--chat-template JINJA", "--chat-template-file FILE", "another chat template");
  flags.add("--chat-template-kwargs JSON", "an object of variables for the template", [this](const std::string& text) {
    const auto given = nlohmann::ordered_json::parse(text, nullptr, false);
    if (!given.is_object()) fail("'{}' is not a JSON object", text);
    variables.update(given);
  });
  flags.add("-rea, --reasoning MODE", "thinking: on, off or auto", [this](const std::string& text) {
    if (one_of(text, {"on", "off", "auto"}) != "auto") variables["enable_thinking"] = text == "on";
  });
  flags.add(
      "--reasoning-effort LEVEL", "such as low or high, for a template that takes it", [this](const std::string& text) {
        const std::string level = one_of(text, {"default", "none", "minimal", "low", "medium", "high", "xhigh", "max"});
        reasoning.effort = level == "default" ? "" : level;
      });
  flags.add("--reasoning-budget N", "the most tokens of reasoning; 0 turns it off (default: -1, no limit)",
            reasoning.budget, -1);
  flags.add("--reasoning-budget-message TEXT", "ends the reasoning when the budget is spent",
            [this](const std::string& text) { reasoning.budget_message = text; });
  flags.add("--reasoning-format FORMAT",
            "deepseek sets reasoning apart, none leaves it in the answer, deepseek-legacy does both",
            [this](const std::string& text) {
              reasoning.format = *reasoning_format_named(one_of(text, {"auto", "deepseek", "deepseek-legacy", "none"}));
            });
}

std::optional<std::string> TemplateFlags::read() const {
  std::optional<std::string> text = source.read({.asked = false});
  if (!text) return std::nullopt;
  const auto json = nlohmann::ordered_json::parse(*text, nullptr, false);
  if (json.is_object()) text = template_in(json);
  if (json.is_string()) text = json.get<std::string>();
  if (const auto named = named_chat_template(*text)) return std::string(*named);
  if (text->find('{') == std::string::npos) {
    fail("the chat template {} is neither Jinja nor a known name (chatml)", gguf::describe(*text));
  }
  return text;
}

std::string fallback_template(const gguf::Metadata& metadata) {
  const auto [name, source] = guess_template(metadata);
  warn(fmt::format("this model has no chat template, so chats use {}; --chat-template-file gives it another", name));
  return std::string(source);
}

}  // namespace quern::cli
