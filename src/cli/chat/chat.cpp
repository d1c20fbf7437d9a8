#include "cli/chat/chat.h"

#include <random>

#include "cli/console.h"
#include "text/chat/messages.h"

namespace quern::cli {
namespace {

using Messages = nlohmann::ordered_json;

bool has_role(const Messages& message, const char* role) { return message.at("role") == role; }

int count_turns(const Messages& messages) {
  return std::count_if(messages.begin(), messages.end(), [](const Messages& each) { return has_role(each, "user"); });
}

// A turn is a user's message and all that follows it, up to the next. There must be two.
void drop_oldest_turn(Messages& messages) {
  const auto starts_turn = [](const Messages& each) { return has_role(each, "user"); };
  const auto first = std::find_if(messages.begin(), messages.end(), starts_turn);
  messages.erase(first, std::find_if(first + 1, messages.end(), starts_turn));
}

Messages assistant_message(const GenerationOutput& output) {
  Messages message = {{"role", "assistant"}, {"content", output.text()}};
  if (std::string text = output.text(ReplyDelta::Kind::kReasoning); !text.empty())
    message["reasoning_content"] = std::move(text);
  for (const auto& [kind, text, call] : output.parts) {
    if (kind == ReplyDelta::Kind::kCall) message["tool_calls"].push_back(chat::call_json(call));
  }
  return message;
}

}  // namespace

Chat::Chat(Model& model, ChatSettings settings)
    : model_(model), settings_(std::move(settings)), runtime_(model.view()) {
  replace(Messages::array());
}

bool Chat::awaits_answer() const {
  return !messages_.empty() && (has_role(messages_.back(), "user") || has_role(messages_.back(), "tool"));
}

void Chat::replace(Messages messages) {
  if (settings_.system && (messages.empty() || !has_role(messages[0], "system")))
    messages.insert(messages.begin(), Messages{{"role", "system"}, {"content", *settings_.system}});
  messages_ = std::move(messages);
}

void Chat::require_pictures() const {
  if (model_.view().vision == nullptr)
    fail("this model reads only text; if it has a projector, give that with --mmproj");
  if (!has_template()) fail("pictures need a chat template");
}

FinishReason Chat::send(const std::string& text, Messages pictures) {
  if (has_template()) {
    Messages messages = messages_;
    if (!pictures.empty()) pictures.push_back({{"type", "text"}, {"text", text}});
    messages.push_back({{"role", "user"}, {"content", pictures.empty() ? Messages(text) : std::move(pictures)}});
    return answer(std::move(messages));
  }
  std::vector<Token> tokens = model_.tokenizer().encode(text);
  if (tokens.empty() && model_.tokenizer().bos()) tokens.push_back(*model_.tokenizer().bos());
  model_.check_fits(tokens);
  GenerationRequest request = settings_.request;
  request.prompts.push_back({std::move(tokens)});
  return generate(std::move(request), text).finish_reason;
}

FinishReason Chat::regenerate() {
  if (count_turns(messages_) == 0) fail("there is nothing to answer again");
  Messages messages = messages_;
  if (has_role(messages.back(), "assistant")) messages.erase(messages.size() - 1);
  ++settings_.request.sampling.seed;  // the same seed would give the same answer
  return answer(std::move(messages));
}

std::optional<FinishReason> Chat::send_tool_result(const std::string& text) {
  const auto caller = std::find_if_not(messages_.rbegin(), messages_.rend(),
                                       [](const Messages& each) { return has_role(each, "tool"); });
  const size_t results = caller - messages_.rbegin();
  const size_t calls =
      caller != messages_.rend() && caller->contains("tool_calls") ? caller->at("tool_calls").size() : 0;
  if (results >= calls) fail("no tool call is waiting for a result");
  Messages messages = messages_;
  messages.push_back(
      {{"role", "tool"}, {"tool_call_id", caller->at("tool_calls")[results].at("id")}, {"content", text}});
  if (results + 1 == calls) return answer(std::move(messages));
  messages_ = std::move(messages);
  return std::nullopt;
}

FinishReason Chat::answer(Messages messages) {
  GenerationRequest request = settings_.request;
  request.set_chat(fit(messages));
  const Reply reply = generate(std::move(request));
  // A message that was stopped before any answer came was probably a mistake.
  if (reply.finish_reason != FinishReason::kCancelled || !reply.output.parts.empty()) {
    messages.push_back(assistant_message(reply.output));
    messages_ = std::move(messages);
  }
  return reply.finish_reason;
}

// Renders the messages, after dropping the oldest if that is allowed and needed.
RenderedChat Chat::fit(Messages& messages) const {
  PromptOptions options = {.tools = &settings_.tools,
                           .variables = &settings_.variables,
                           .reasoning = settings_.reasoning,
                           .content_grammar = settings_.request.grammar,
                           .continuation = Continuation::kNone};
  options.choose_tool(settings_.tool_choice);
  const auto render = [&] { return PromptPictures(model_.view()).render(*settings_.prompts, messages, options); };
  RenderedChat prompt = render();
  const int context = model_.context();
  const int turns = count_turns(messages);
  int dropped = 0;
  // Dropping a turn costs the cached prefix, so it frees half the context at once and is seldom needed.
  if (settings_.context_shift && std::ssize(prompt.tokens) > context - context / 4) {
    for (; dropped + 1 < turns && std::ssize(prompt.tokens) > context / 2; ++dropped) {
      drop_oldest_turn(messages);
      prompt = render();
    }
  }
  if (dropped + 1 >= turns) model_.check_fits(prompt.tokens);
  if (std::ssize(prompt.tokens) > context) {
    fail(
        "with that message the chat has {} tokens, but the context holds {}. /clear starts a new chat; a larger -c or "
        "--context-shift allows a longer one",
        prompt.tokens.size(), context);
  }
  if (dropped > 0) print_stderr(fmt::format("[forgot the oldest {} of {} turns to make room]\n", dropped, turns - 1));
  return prompt;
}

Reply Chat::generate(GenerationRequest request, std::string_view echo) {
  if (settings_.random_seed) settings_.request.sampling.seed = std::random_device()();
  return print_reply(runtime_, model_.view(), std::move(request), settings_.display, echo);
}

}  // namespace quern::cli
