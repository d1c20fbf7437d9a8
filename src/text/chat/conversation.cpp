#include "text/chat/conversation.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/json_field.h"
#include "text/chat/call_markers.h"
#include "text/chat/message_fitter.h"
#include "text/chat/messages.h"
#include "text/chat/reply_grammar.h"
#include "text/chat/template_traits.h"
#include "text/grammar/json_values.h"

namespace quern {
namespace {

using Json = nlohmann::ordered_json;

// The start of a reply, written by the client.
struct Prefill {
  std::optional<std::string> reasoning;
  bool reasoning_has_ended = false;
  std::string content;
};

std::optional<Prefill> take_prefill(Json& messages, const ReplyFormat& format) {
  const Json& last = messages.back();
  if (messages.size() < 2 || last.at("role") != "assistant" || last.contains("tool_calls")) return std::nullopt;
  Prefill prefill = {.content = last.at("content").get<std::string>()};
  if (last.contains("reasoning_content")) {
    prefill.reasoning = last.at("reasoning_content").get<std::string>();
  } else if (prefill.content.starts_with(format.reasoning_start)) {
    const std::string rest = prefill.content.substr(format.reasoning_start.size());
    const size_t end = rest.find(format.reasoning_end);
    prefill.reasoning_has_ended = end != std::string::npos;
    prefill.reasoning = rest.substr(0, end);
    prefill.reasoning->erase(0, prefill.reasoning->find_first_not_of('\n'));
    prefill.content = prefill.reasoning_has_ended ? rest.substr(end + format.reasoning_end.size()) : "";
    prefill.content.erase(0, prefill.content.find_first_not_of('\n'));
  }
  prefill.reasoning_has_ended |= !prefill.content.empty();
  messages.erase(messages.size() - 1);
  return prefill;
}

// What the template wrote after the last outside text.
std::string_view own_ending(const MarkedText& prompt) {
  const std::string_view ending =
      std::string_view(prompt.text).substr(prompt.literal.empty() ? 0 : prompt.literal.back().end);
  return ending.substr(0, ending.find_last_not_of(chat::kSpaces) + 1);
}

void end_reasoning(MarkedText& prompt, ReplyFormat& format, bool is_empty) {
  // Models that write <think> set it apart with blank lines.
  const bool spaced = format.reasoning_start == "<think>";
  if (spaced && (is_empty || !prompt.text.ends_with('\n'))) prompt.text += '\n';
  prompt.text += format.reasoning_end + (spaced ? "\n\n" : "");
  format.starts_in_reasoning = false;
}

void add_prefill(const Prefill& prefill, MarkedText& prompt, ReplyFormat& format) {
  if (prefill.reasoning && !format.starts_in_reasoning) {
    prompt.text += format.reasoning_start + (format.reasoning_start.starts_with('<') ? "\n" : "");
    format.starts_in_reasoning = true;
  }
  const std::string reasoning = prefill.reasoning.value_or("");
  chat::append(prompt, reasoning, true);
  if (format.starts_in_reasoning && prefill.reasoning_has_ended) end_reasoning(prompt, format, reasoning.empty());
  chat::append(prompt, prefill.content, true);
  format.continues = !(format.starts_in_reasoning ? reasoning : prefill.content).empty();
}

Json template_variables(const PromptOptions& options) {
  Json variables = Json::object();
  if (const Field given(options.variables, "chat_template_kwargs"); given) {
    grammar::check_depth(given);
    variables = given.object();
  }
  if (options.thinking) variables["enable_thinking"] = *options.thinking;
  return variables;
}

// The tools that the model is told of, or null.
const Json* offered_tools(const PromptOptions& options, CallSyntax syntax) {
  const bool given = options.tools != nullptr && !options.tools->is_null();
  if (given) chat::check_tools(*options.tools);
  if (options.tool_choice == ToolChoice::kNone) return nullptr;
  if (!given || options.tools->empty()) {
    if (options.tool_choice != ToolChoice::kAuto)
      throw FieldError("tool_choice", "tool_choice demands a call, but there are no tools");
    return nullptr;
  }
  const auto is_chosen = [&](const Json& tool) { return tool.at("function").at("name") == options.tool_name; };
  if (options.tool_choice == ToolChoice::kNamed &&
      std::none_of(options.tools->begin(), options.tools->end(), is_chosen)) {
    throw FieldError("tool_choice",
                     fmt::format("tool_choice names '{}', which is not among the tools", options.tool_name));
  }
  if (syntax == CallSyntax::kNone)
    throw FieldError("tools", "tools cannot be used: this chat template writes calls in an unknown syntax");
  return options.tools;
}

}  // namespace

struct PromptBuilder::Parts {
  Parts(ChatTemplate source, const Tokenizer& vocabulary)
      : chat_template(std::move(source)), tokenizer(vocabulary), traits(chat_template, tokenizer), fitter(traits) {}

  int shared_tokens(const MarkedText& start, const std::vector<Token>& tokens) const {
    const std::vector<Token> own = tokenizer.encode_chat(start);
    return std::ranges::mismatch(tokens, own).in1 - tokens.begin();
  }

  int tokens_before(size_t position, MarkedText text, const std::vector<Token>& tokens) const {
    text.text.resize(position);
    std::erase_if(text.literal, [&](const MarkedText::Range& range) { return range.begin >= position; });
    return shared_tokens(text, tokens);
  }

  // Outside text never becomes a marker, so the tokens alone show where messages meet.
  std::vector<int> boundaries(const ChatPrompt& prompt) const {
    constexpr int kSameBoundary = 2;  // a turn's end and the next one's start have at most a newline between them
    std::vector<int> found;
    for (int at = 0; at < prompt.generation_start; ++at) {
      const Token token = prompt.tokens[at];
      const bool starts_turn = std::ranges::count(traits.turn_markers, token) > 0;
      if (!starts_turn && !tokenizer.ends_generation(token)) continue;
      if (starts_turn && !found.empty() && at - found.back() < kSameBoundary) found.pop_back();
      found.push_back(starts_turn ? at : at + 1);
    }
    if (!found.empty() && prompt.generation_start - found.back() < kSameBoundary) found.pop_back();
    found.push_back(prompt.generation_start);
    if (prompt.reasoning_start > prompt.generation_start) found.push_back(prompt.reasoning_start);
    std::erase_if(found, [](int length) { return length <= 1; });  // a BOS token alone is not worth keeping
    return found;
  }

  ChatTemplate chat_template;
  const Tokenizer& tokenizer;
  chat::TemplateTraits traits;
  chat::MessageFitter fitter;
};

void PromptOptions::choose_tool(std::string_view choice) {
  tool_choice = choice == "auto"       ? ToolChoice::kAuto
                : choice == "none"     ? ToolChoice::kNone
                : choice == "required" ? ToolChoice::kRequired
                                       : ToolChoice::kNamed;
  if (tool_choice == ToolChoice::kNamed) tool_name = choice;
}

PromptBuilder::PromptBuilder(ChatTemplate chat_template, const Tokenizer& tokenizer)
    : parts_(std::make_shared<const Parts>(std::move(chat_template), tokenizer)) {
  try {
    std::optional<ChatTemplate> other = parts_->chat_template.for_tools();
    tool_parts_ = other ? std::make_shared<const Parts>(std::move(*other), tokenizer) : parts_;
  } catch (const Error& error) {
    why_no_tools_ = error.what();
  }
}

CallSyntax PromptBuilder::call_syntax() const { return tool_parts_ ? tool_parts_->traits.calls : CallSyntax::kNone; }

const PromptBuilder::Parts& PromptBuilder::parts_for(const PromptOptions& options) const {
  if (options.tools == nullptr || options.tools->empty() || options.tool_choice == ToolChoice::kNone) return *parts_;
  if (!tool_parts_)
    throw FieldError("tools", "tools cannot be used: tokenizer.chat_template.tool_use: " + why_no_tools_);
  return *tool_parts_;
}

ChatPrompt PromptBuilder::build(const Json& messages, const PromptOptions& options) const {
  const Parts& parts = parts_for(options);
  const chat::TemplateTraits& traits = parts.traits;
  Json history = chat::read_messages(messages);
  const Json* tools = offered_tools(options, traits.calls);
  const Json variables = template_variables(options);
  const bool thinking_is_off = variables.contains("enable_thinking") && variables.at("enable_thinking") == false;

  ChatPrompt prompt;
  ReplyFormat& format = prompt.format;
  format = {.reasoning_start = traits.reasoning_start, .reasoning_end = traits.reasoning_end};
  if (tools != nullptr) {
    format.calls = traits.calls;
    format.tools = std::make_shared<const Json>(*tools);
  }
  const auto prefill = options.prefill && options.add_generation_prompt ? take_prefill(history, format) : std::nullopt;
  history = parts.fitter.fit(std::move(history), tools);

  const std::time_t now = options.now.value_or(std::time(nullptr));
  const auto render = [&](bool generation_prompt) {
    return parts.fitter.restore_markers(
        parts.chat_template.render(history, {.add_generation_prompt = generation_prompt,
                                             .tools = traits.shows_tools ? tools : nullptr,
                                             .variables = &variables,
                                             .now = now}));
  };
  const MarkedText before_reply = render(false);
  MarkedText text = options.add_generation_prompt ? render(true) : before_reply;

  const size_t history_size = std::ranges::mismatch(text.text, before_reply.text).in1 - text.text.begin();
  const size_t literal_end = text.literal.empty() ? 0 : text.literal.back().end;
  const size_t reasoning_at = text.text.find(format.reasoning_start, std::max(history_size, literal_end));
  format.starts_in_reasoning = own_ending(text).ends_with(format.reasoning_start);
  // Some templates open the reasoning whatever they are told.
  if (format.starts_in_reasoning && thinking_is_off) end_reasoning(text, format, true);
  if (prefill) add_prefill(*prefill, text, format);

  if (options.check_text) options.check_text(text.text);
  prompt.tokens = parts.tokenizer.encode_chat(text);
  prompt.generation_start = parts.shared_tokens(before_reply, prompt.tokens);
  prompt.reasoning_start = reasoning_at == std::string::npos ? std::ssize(prompt.tokens)
                                                             : parts.tokens_before(reasoning_at, text, prompt.tokens);
  prompt.boundaries = parts.boundaries(prompt);

  const bool may_open_reasoning = traits.reasons && !thinking_is_off && !format.starts_in_reasoning &&
                                  !own_ending(text).ends_with(format.reasoning_end);
  prompt.grammar = chat::reply_grammar(format, options, traits, parts.tokenizer, may_open_reasoning);
  if (prompt.grammar && format.continues && !format.starts_in_reasoning) {
    fail("the last message is the assistant's, but a constrained reply cannot continue one");
  }
  format.call_ends_reasoning = !prompt.grammar;
  prompt.text = std::move(text.text);
  return prompt;
}

}  // namespace quern
