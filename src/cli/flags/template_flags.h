// Flags that choose a chat template and set its variables.
#pragma once

#include <nlohmann/json.hpp>

#include "cli/flags/prompt_flags.h"
#include "text/chat/conversation.h"

namespace quern::cli {

struct TemplateFlags {
  TextFlags source;
  nlohmann::ordered_json variables = nlohmann::ordered_json::object();
  ReasoningOptions reasoning;

  void add_to(Flags& flags);
  // The Jinja to use in place of the model's own, if any was asked for.
  std::optional<std::string> read() const;
};

// The Jinja for a chat with a model that has no template. Warns that it is only a guess.
std::string fallback_template(const gguf::Metadata& metadata);

}  // namespace quern::cli
