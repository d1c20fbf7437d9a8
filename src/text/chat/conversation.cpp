#include "text/chat/conversation.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/json_field.h"
#include "text/chat/dialect.h"
#include "text/chat/markers.h"
#include "text/chat/message_fitter.h"
#include "text/chat/messages.h"
#include "text/chat/reply_grammar.h"
#include "text/chat/template_traits.h"
#include "text/grammar/json_values.h"

namespace quern {
namespace {

using chat::Dialect;
using chat::trim;
using Json = nlohmann::ordered_json;

// The start of a reply, written by the client.
struct Prefill {
  std::optional<std::string> reasoning;
  bool reasoning_has_ended = false;
  std::string content;
};

std::optional<Prefill> take_prefill(Json& messages, const Dialect& dialect, const PromptOptions& options) {
  const Continuation continuation = options.continuation;
  const Json& last = messages.back();
  if (messages.size() < 2 || last.at("role") != "assistant" || last.contains("tool_calls")) return std::nullopt;
  Prefill prefill = {.content = last.at("content").get<std::string>()};
  const std::string_view start = trim(dialect.reasoning_start);
  if (last.contains("reasoning_content")) {
    prefill.reasoning = last.at("reasoning_content").get<std::string>();
  } else if (prefill.content.starts_with(start)) {
    const std::string rest = prefill.content.substr(start.size());
    const size_t end = rest.find(trim(dialect.reasoning_end));
    prefill.reasoning_has_ended = end != std::string::npos;
    prefill.reasoning = rest.substr(0, end);
    prefill.reasoning->erase(0, prefill.reasoning->find_first_not_of('\n'));
    prefill.content = prefill.reasoning_has_ended ? rest.substr(end + trim(dialect.reasoning_end).size()) : "";
    prefill.content.erase(0, prefill.content.find_first_not_of('\n'));
  }
  prefill.reasoning_has_ended |= !prefill.content.empty() || continuation == Continuation::kContent;
  if (continuation == Continuation::kReasoning) prefill = {.reasoning = prefill.reasoning.value_or("")};
  if (continuation == Continuation::kIfFree && options.binds_reply() && !prefill.content.empty()) return std::nullopt;
  messages.erase(messages.size() - 1);
  return prefill;
}

// Whether the marker is the last thing in the prompt, and the template wrote it.
bool ends_with_marker(const MarkedText& prompt, std::string_view marker) {
  const size_t own = prompt.literal.empty() ? 0 : prompt.literal.back().end;
  return chat::trim_end(std::string_view(prompt.text).substr(own)).ends_with(trim(marker));
}

void end_reasoning(MarkedText& prompt, ReplyFormat& format, bool is_empty) {
  const std::string& end = format.dialect->reasoning_end;
  prompt.text += !is_empty && prompt.text.ends_with('\n') ? chat::trim_start(end) : end;
  format.starts_in_reasoning = false;
}

void add_prefill(const Prefill& prefill, MarkedText& prompt, ReplyFormat& format) {
  const Dialect& dialect = *format.dialect;
  if (prefill.reasoning && !format.starts_in_reasoning) {
    prompt.text += dialect.reasoning_start;
    format.starts_in_reasoning = true;
  }
  const std::string reasoning = prefill.reasoning.value_or("");
  chat::append(prompt, reasoning, true);
  if (format.starts_in_reasoning && prefill.reasoning_has_ended) end_reasoning(prompt, format, reasoning.empty());
  if (!prefill.content.empty() && !dialect.content_starts.empty() &&
      !ends_with_marker(prompt, dialect.content_starts[0]))
    prompt.text += dialect.content_starts[0];
  chat::append(prompt, prefill.content, true);
  format.continues = !(format.starts_in_reasoning ? reasoning : prefill.content).empty();
}

Json template_variables(const PromptOptions& options, const chat::TemplateTraits& traits) {
  Json variables = Json::object();
  if (const Field given(options.variables, "chat_template_kwargs"); given) {
    grammar::check_depth(given);
    variables = given.object();
  }
  const std::string& effort = options.reasoning.effort;
  std::optional<bool> thinking = options.thinking;
  if (!thinking && (effort == "none" || options.reasoning.budget == 0)) thinking = false;
  for (const char* name : {"enable_thinking", "thinking"}) {
    if (!thinking && variables.contains(name) && variables.at(name).is_boolean()) thinking = variables.at(name);
  }
  if (thinking) {
    chat::switch_thinking(variables, *thinking);
  } else if (traits.reasons && !variables.contains("enable_thinking")) {
    variables["enable_thinking"] = true;
  }
  if (thinking != false && std::ranges::count(traits.efforts, effort) > 0) chat::set_effort(variables, effort);
  return variables;
}

std::optional<ReasoningBudget> reasoning_budget(const ReasoningOptions& options, const Dialect& dialect,
                                                const Tokenizer& tokenizer) {
  if (options.budget < 0) return std::nullopt;
  MarkedText ending;
  chat::append(ending, options.budget_message, true);
  ending.text += chat::trim_end(dialect.reasoning_end);
  ReasoningBudget budget = {options.budget, tokenizer.encode(ending, {.add_special = false})};
  if (!dialect.content_starts.empty()) ending.text += dialect.content_starts[0];
  budget.final_ending = tokenizer.encode(ending, {.add_special = false});
  return budget;
}

// The tools that the model is told of, or null.
const Json* offered_tools(const PromptOptions& options) {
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
  return options.tools;
}

}  // namespace

struct PromptBuilder::Parts {
  Parts(ChatTemplate source, const Tokenizer& vocabulary)
      : chat_template(std::move(source)),
        tokenizer(vocabulary),
        traits(chat_template, tokenizer),
        fitter(traits),
        plain_fitter(traits.plainest()) {}

  // The prompt without and with the generation prompt.
  struct Rendered {
    MarkedText history;
    MarkedText whole;
  };

  // A client cannot change its history, so whatever the template refuses is put in plainer forms.
  Rendered render(const Json& history, const Json* tools, ChatOptions options, std::vector<std::string>& notes) const {
    const bool asks = std::exchange(options.add_generation_prompt, false);
    const auto attempt = [&](const chat::MessageFitter& used, const Json& messages) {
      ChatOptions each = options;
      Rendered rendered = {used.restore_markers(chat_template.render(messages, each))};
      each.add_generation_prompt = true;
      rendered.whole = asks ? used.restore_markers(chat_template.render(messages, each)) : rendered.history;
      return rendered;
    };
    try {
      return attempt(fitter, fitter.fit(history, tools));
    } catch (const Error&) {
      if (options.tools != nullptr) {
        const Json completed = chat::with_optional_members(*options.tools);
        if (completed != *options.tools) {
          options.tools = &completed;
          options.add_generation_prompt = asks;
          return render(history, tools, options, notes);
        }
      }
      if (history.size() == 1 && history[0].at("role") == "user") throw;
      const Json plain = plain_fitter.fit(history, tools);
      for (const bool as_transcript : {false, true}) {
        try {
          Rendered rendered = attempt(plain_fitter, as_transcript ? chat::MessageFitter::as_transcript(plain) : plain);
          notes.emplace_back("the chat template refused the messages, so it was given them as plain text");
          return rendered;
        } catch (const Error&) {
          continue;
        }
      }
      throw;
    }
  }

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
  chat::MessageFitter plain_fitter;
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

const PromptBuilder::Parts& PromptBuilder::parts_for(const PromptOptions& options) const {
  if (options.tools == nullptr || options.tools->empty() || options.tool_choice == ToolChoice::kNone) return *parts_;
  if (!tool_parts_)
    throw FieldError("tools", "tools cannot be used: tokenizer.chat_template.tool_use: " + why_no_tools_);
  return *tool_parts_;
}

ChatPrompt PromptBuilder::build(const Json& messages, const PromptOptions& options) const {
  const Parts& parts = parts_for(options);
  const chat::TemplateTraits& traits = parts.traits;
  Json history = chat::read_messages(messages, options.pictures);
  const Dialect& dialect = *traits.dialect;
  const Json* tools = offered_tools(options);
  Json variables = template_variables(options, traits);
  const bool thinking_is_off = variables.contains("enable_thinking") && variables.at("enable_thinking") == false;

  ChatPrompt prompt;
  ReplyFormat& format = prompt.format;
  format = {.dialect = traits.dialect, .reasoning = options.reasoning.format};
  if (tools != nullptr) format.tools = std::make_shared<const Json>(*tools);
  const bool may_continue = options.continuation != Continuation::kNone && options.add_generation_prompt;
  const auto prefill = may_continue ? take_prefill(history, dialect, options) : std::nullopt;

  const std::time_t now = options.now.value_or(std::time(nullptr));
  const Json* shown_tools = traits.needs.supply(traits.shows_tools ? tools : nullptr, variables, now);
  auto [before_reply, text] = parts.render(history, tools,
                                           {.add_generation_prompt = options.add_generation_prompt,
                                            .tools = shown_tools,
                                            .variables = &variables,
                                            .now = now},
                                           prompt.notes);
  if (options.pictures != nullptr) {
    before_reply = options.pictures->restore(std::move(before_reply));
    text = options.pictures->restore(std::move(text));
  }

  const size_t history_size = std::ranges::mismatch(text.text, before_reply.text).in1 - text.text.begin();
  const size_t literal_end = text.literal.empty() ? 0 : text.literal.back().end;
  const size_t reasoning_at = text.text.find(trim(dialect.reasoning_start), std::max(history_size, literal_end));
  format.starts_in_reasoning = ends_with_marker(text, dialect.reasoning_start);
  // Some templates open the reasoning whatever they are told.
  if (format.starts_in_reasoning && thinking_is_off) end_reasoning(text, format, true);
  if (prefill) add_prefill(*prefill, text, format);

  if (options.check_text) options.check_text(text.text);
  prompt.tokens = parts.tokenizer.encode_chat(text);
  prompt.generation_start = parts.shared_tokens(before_reply, prompt.tokens);
  prompt.reasoning_start = reasoning_at == std::string::npos ? std::ssize(prompt.tokens)
                                                             : parts.tokens_before(reasoning_at, text, prompt.tokens);
  prompt.boundaries = parts.boundaries(prompt);

  // Where each message of a reply has a header, a generation prompt ends as reasoning does.
  const bool has_reasoned = reasoning_at != std::string::npos || dialect.content_starts.empty();
  const bool may_open_reasoning = traits.reasons && !thinking_is_off && !format.starts_in_reasoning &&
                                  !(has_reasoned && ends_with_marker(text, dialect.reasoning_end));
  chat::add_reply_grammar(prompt, options, traits.shape.ids, parts.tokenizer, may_open_reasoning);
  if (prompt.grammar && format.continues && !format.starts_in_reasoning) {
    fail("the last message is the assistant's, but a constrained reply cannot continue one");
  }
  format.constrained = prompt.grammar.has_value();
  prompt.rules.budget = reasoning_budget(options.reasoning, dialect, parts.tokenizer);
  prompt.text = std::move(text.text);
  return prompt;
}

}  // namespace quern
