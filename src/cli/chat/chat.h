#pragma once

#include <nlohmann/json.hpp>

#include "cli/chat/print_reply.h"
#include "runtime/model.h"

namespace quern::cli {

struct ChatSettings {
  GenerationRequest request;  // all but the prompt
  bool random_seed = true;    // each reply gets a new one
  DisplayOptions display;

  std::optional<PromptBuilder> prompts;  // without one, each message is a text to continue
  std::optional<std::string> system;
  nlohmann::ordered_json tools;
  std::string tool_choice = "auto";
  nlohmann::ordered_json variables;  // for the template
  ReasoningOptions reasoning;
  bool context_shift = false;  // make room by dropping the oldest turns, where otherwise a message is refused
};

// One conversation with a model. Each turn renders all its messages anew, and the prefix cache skips the part that it
// has seen. If a call fails, the conversation stays as it was.
class Chat {
 public:
  Chat(Model& model, ChatSettings settings);

  bool has_template() const { return settings_.prompts.has_value(); }
  const nlohmann::ordered_json& messages() const { return messages_; }
  // Whether the last message is the user's or a tool's.
  bool awaits_answer() const;

  // Fails, and says why, unless a message may have pictures.
  void require_pictures() const;

  // Each of these prints a reply. `pictures` is an array of parts, which go before the text.
  FinishReason send(const std::string& text, nlohmann::ordered_json pictures);
  FinishReason answer() { return answer(messages_); }
  FinishReason regenerate();
  // Answers the first call that has no result. Prints a reply once every call has one.
  std::optional<FinishReason> send_tool_result(const std::string& text);

  // Keeps the system prompt from the settings, unless the messages begin with their own.
  void replace(nlohmann::ordered_json messages);

 private:
  FinishReason answer(nlohmann::ordered_json messages);
  RenderedChat fit(nlohmann::ordered_json& messages) const;
  Reply generate(GenerationRequest request, std::string_view echo = "");

  Model& model_;
  ChatSettings settings_;
  nlohmann::ordered_json messages_;
  Runtime runtime_;
};

}  // namespace quern::cli
