#include "cli/template_flags.h"

#include "base/error.h"
#include "cli/values.h"
#include "text/chat/chat_template.h"

namespace quern::cli {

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
  flags.add("--reasoning-budget N", "0 turns thinking off; -1 leaves it", [this](const std::string& text) {
    if (one_of(text, {"-1", "0"}) == "0") variables["enable_thinking"] = false;
  });
}

std::optional<std::string> TemplateFlags::read() const {
  std::optional<std::string> text = source.read({.asked = false});
  if (!text) return std::nullopt;
  if (const auto named = named_chat_template(*text)) return std::string(*named);
  if (text->find('{') == std::string::npos) {
    fail("the chat template '{}' is neither Jinja nor a known name (chatml)", gguf::describe(*text));
  }
  return text;
}

}  // namespace quern::cli
