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
#include "text/chat/reply_parser.h"
#include "text/grammar/grammar.h"
#include "text/tokenizer/tokenizer.h"

namespace quern {

enum class ToolChoice : uint8_t { kAuto, kNone, kRequired, kNamed };

struct PromptOptions {
  // An array of {"type": "function", "function": {"name", "description", "parameters"}}.
  const nlohmann::ordered_json* tools = nullptr;
  ToolChoice tool_choice = ToolChoice::kAuto;
  std::string tool_name;       // for kNamed
  bool parallel_calls = true;  // whether kRequired may give more than one call

  std::optional<bool> thinking;                       // if unset, `variables` or the template decides
  const nlohmann::ordered_json* variables = nullptr;  // chat_template_kwargs

  // What the content must match: a response format or the user's own grammar.
  std::optional<Grammar> content_grammar;

  bool add_generation_prompt = true;
  bool prefill = true;  // a last message from the assistant, without tool calls, is continued
  std::optional<std::time_t> now;

  // If set, sees the prompt before it is tokenized, and may throw.
  std::function<void(std::string_view)> check_text;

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
  // first token: reasoning is free, and the constraint starts after `format.reasoning_end`.
  std::optional<Grammar> grammar;
};

// Turns OpenAI-style conversations into prompts for one model. Any number of threads may share one.
class PromptBuilder {
 public:
  // Learns what the template can do by rendering a few short conversations. `tokenizer` must outlive the builder.
  PromptBuilder(ChatTemplate chat_template, const Tokenizer& tokenizer);

  // Each message has a `role` (system, developer, user, assistant or tool) and `content` (text, null or text parts),
  // and may have `reasoning_content`, `tool_calls`, `tool_call_id` and `name`. A FieldError names the field at fault,
  // such as `messages[2].content[0].type`.
  ChatPrompt build(const nlohmann::ordered_json& messages, const PromptOptions& options = {}) const;

  // kNone if the template writes calls in a way that Quern cannot read; `build` then refuses tools.
  CallSyntax call_syntax() const;

 private:
  struct Parts;
  const Parts& parts_for(const PromptOptions& options) const;

  std::shared_ptr<const Parts> parts_;
  std::shared_ptr<const Parts>
      tool_parts_;  // the same, unless the model has a template for tools; null if that is faulty
  std::string why_no_tools_;
};

}  // namespace quern
