#include "cli/conversation.h"

#include "base/error.h"
#include "cli/console.h"

namespace quern::cli {

Conversation::Conversation(const Model& model, ChatTemplate chat_template, ConversationOptions options)
    : model_(model), template_(std::move(chat_template)), options_(std::move(options)) {}

std::vector<Token> Conversation::prompt_for(const std::string& message) {
  const int context = model_.context();
  std::vector<Token> prompt = encode(0, message);
  // Forgetting costs the cached prefix, so it frees half the context at once and is seldom needed.
  size_t forgotten = 0;
  if (options_.forget_oldest && std::ssize(prompt) > context - context / 4) {
    while (forgotten < turns_.size() && std::ssize(prompt) > context / 2) prompt = encode(++forgotten, message);
  }
  if (forgotten == turns_.size()) model_.check_fits(prompt);
  if (std::ssize(prompt) > context) {
    fail(
        "with that message the chat has {} tokens, but the context holds {}. /clear starts a new chat; a larger -c or "
        "--context-shift allows a longer one",
        prompt.size(), context);
  }
  if (forgotten > 0)
    print_stderr(fmt::format("[forgot the oldest {} of {} turns to make room]\n", forgotten, turns_.size()));
  turns_.erase(turns_.begin(), turns_.begin() + forgotten);
  return prompt;
}

void Conversation::record(const std::string& message, const std::string& answer) {
  turns_.push_back({message, answer});
}

std::optional<std::string> Conversation::take_back() {
  if (turns_.empty()) return std::nullopt;
  std::string message = std::move(turns_.back().message);
  turns_.pop_back();
  return message;
}

std::vector<Token> Conversation::encode(size_t first_turn, const std::string& message) const {
  auto messages = nlohmann::ordered_json::array();
  const auto add = [&messages](const char* role, const std::string& content) {
    messages.push_back({{"role", role}, {"content", content}});
  };
  if (options_.system) add("system", *options_.system);
  for (const Turn& turn : std::span(turns_).subspan(first_turn)) {
    add("user", turn.message);
    add("assistant", turn.answer);
  }
  add("user", message);
  const MarkedText text = template_.render(messages, {.variables = &options_.variables, .trust_assistant = true});
  return model_.tokenizer().encode_chat(text);
}

}  // namespace quern::cli
