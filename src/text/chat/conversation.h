#pragma once

#include <cstdint>
#include <ctime>
#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "text/chat/chat_template.h"
#include "text/chat/parts.h"
#include "text/chat/reply_guard.h"
#include "text/chat/reply_parser.h"
#include "text/grammar/grammar.h"
#include "text/tokenizer/tokenizer.h"

namespace quern {

enum class ToolChoice : uint8_t { kAuto, kNone, kRequired, kNamed };

// What becomes of a last message from the assistant that has no tool calls.
enum class Continuation : uint8_t {
  kNone,       // it is answered
  kAuto,       // its content is continued, or its reasoning if it has no content
  kIfFree,     // the same, but content is answered where a grammar binds the reply
  kContent,    // its reasoning has ended
  kReasoning,  // its content is left out
};

// How much a model reasons, and where that goes.
struct ReasoningOptions {
  std::string effort;          // such as "low", for a template that takes it; "none" turns thinking off
  int budget = -1;             // the most tokens of reasoning; negative for no limit
  std::string budget_message;  // ends the reasoning when the budget is spent
  ReasoningFormat format = ReasoningFormat::kApart;
};

struct PromptOptions {
  // An array of {"type": "function", "function": {"name", "description", "parameters", "strict"}}.
  const nlohmann::ordered_json* tools = nullptr;
  ToolChoice tool_choice = ToolChoice::kAuto;
  std::string tool_name;       // for kNamed
  bool parallel_calls = true;  // whether a reply may have more than one call

  std::optional<bool> thinking;                       // if unset, `variables` decides, or else it is on
  const nlohmann::ordered_json* variables = nullptr;  // chat_template_kwargs
  ReasoningOptions reasoning;

  // What the content must match: a response format or the user's own grammar.
  std::optional<Grammar> content_grammar;

  bool add_generation_prompt = true;
  Continuation continuation = Continuation::kAuto;
  std::optional<std::time_t> now;

  chat::PictureReader* pictures = nullptr;  // null for a model that reads only text

  // If set, sees the prompt before it is tokenized, and may throw.
  std::function<void(std::string_view)> check_text;

  bool demands_call() const { return tool_choice == ToolChoice::kRequired || tool_choice == ToolChoice::kNamed; }
  bool binds_reply() const { return demands_call() || content_grammar; }

  // From "auto", "none", "required" or a tool's name.
  void choose_tool(std::string_view choice);
};

struct ChatPrompt {
  std::string text;
  std::vector<Token> tokens;

  // Lengths of the starts of `tokens` that later prompts are likely to share, rising and above 0: where each message
  // begins, `generation_start` and `reasoning_start`. The prefix cache keeps snapshots there.
  std::vector<int> boundaries;
  int generation_start = 0;  // the tokens before the generation prompt
  int reasoning_start = 0;   // the tokens before the generation prompt's `<think>`; all of them if it has none

  ReplyFormat format;

  // Set if the reply is constrained, by the tool choice or the content grammar. It covers the whole reply from its
  // first token: reasoning is free, and the constraint starts where it ends.
  std::optional<Grammar> grammar;
  ReplyRules rules;

  // Lines for the log, about keywords that are not enforced and history that the template refused.
  std::vector<std::string> notes;
};

// Turns OpenAI-style conversations into prompts for one model. Any number of threads may share one.
class PromptBuilder {
 public:
  // Learns what the template can do by rendering a few short conversations. `tokenizer` must outlive the builder.
  PromptBuilder(ChatTemplate chat_template, const Tokenizer& tokenizer);

  // Each message has a `role` (system, developer, user, assistant or tool) and `content` (text, null or parts),
  // and may have `reasoning_content`, `tool_calls`, `tool_call_id` and `name`. A FieldError names the field at fault,
  // such as `messages[2].content[0].type`.
  ChatPrompt build(const nlohmann::ordered_json& messages, const PromptOptions& options = {}) const;

  // False only if the model has a template for tools and that is faulty.
  bool supports_tools() const { return tool_parts_ != nullptr; }

 private:
  struct Parts;
  const Parts& parts_for(const PromptOptions& options) const;

  std::shared_ptr<const Parts> parts_;
  std::shared_ptr<const Parts>
      tool_parts_;  // the same, unless the model has a template for tools; null if that is faulty
  std::string why_no_tools_;
};

}  // namespace quern
