#include "cli/chat.h"

#include <random>

#include "base/error.h"
#include "cli/console.h"
#include "text/text_file.h"

namespace quern::cli {
namespace {

// Linux drops what is typed or pasted into one line beyond this many bytes.
constexpr size_t kTerminalLineLimit = 4095;

constexpr std::string_view kHelp =
    "/clear starts over, /regen answers again, /exit or Ctrl-D leaves. Ctrl-C stops a reply.";

// Nothing at the end of the input.
std::optional<std::string> read_message(bool multiline) {
  const bool typed = input_is_terminal();
  std::string message;
  bool was_cut = false;
  for (bool more = true; more;) {
    if (typed) print_stderr(message.empty() ? "\n> " : "  ");
    std::optional<std::string> line = read_line();
    if (!line && typed) print_stderr("\n");
    if (!line && message.empty()) return std::nullopt;
    if (!line) break;
    was_cut |= typed && line->size() >= kTerminalLineLimit;
    const bool marked = line->ends_with('\\');
    if (marked) line->pop_back();
    const bool command = message.empty() && line->starts_with('/') && line->find(' ') == std::string::npos;
    more = multiline ? !marked && !command : marked;
    message += *line + (more ? "\n" : "");
  }
  if (!was_cut) return message;
  print_stderr(
      fmt::format("[not sent: the terminal cut a line off at {} bytes; give long text with -f]\n", kTerminalLineLimit));
  return "";
}

}  // namespace

Chat::Chat(Model& model, std::optional<Conversation> conversation, ReplyOptions reply, bool echo)
    : model_(model), conversation_(std::move(conversation)), reply_(std::move(reply)), echo_(echo) {}

std::vector<Token> Chat::prompt_for(const std::string& message) {
  if (conversation_) return conversation_->prompt_for(message);
  std::vector<Token> prompt = model_.tokenizer().encode(message);
  if (prompt.empty() && model_.tokenizer().bos()) prompt.push_back(*model_.tokenizer().bos());
  model_.check_fits(prompt);
  return prompt;
}

Finish Chat::answer(const std::string& message, std::vector<Token> prompt) {
  if (!conversation_ && echo_) print(message);
  const ReplyKind kind = conversation_ ? ReplyKind::kMessage : ReplyKind::kContinuation;
  const Reply reply = stream_reply(model_, std::move(prompt), reply_, kind);
  if (reply_.random_seed) reply_.sampling.seed = std::random_device()();
  // A message that was stopped before any answer came was probably a mistake.
  const bool withdrawn = reply.finish == Finish::kCancelled && reply.text.empty();
  if (conversation_ && !withdrawn) conversation_->record(message, reply.text);
  return reply.finish;
}

// A fault in the message must not cost a person the chat. A script is better off with a failure.
bool Chat::try_answer(const std::string& message) {
  std::string text;
  std::vector<Token> prompt;
  try {
    text = decode_text(message, "the message");
    prompt = prompt_for(text);
  } catch (const Error& error) {
    if (!input_is_terminal()) throw;
    print_stderr(fmt::format("[not sent: {}]\n", error.what()));
    return false;
  }
  if (answer(text, std::move(prompt)) == Finish::kCancelled) print_stderr("[stopped]\n");
  return true;
}

void Chat::answer_again() {
  const std::optional<std::string> message = conversation_ ? conversation_->take_back() : std::nullopt;
  if (!message) return print_stderr("[there is nothing to answer again]\n");
  ++reply_.sampling.seed;  // the same seed would give the same answer
  try_answer(*message);
}

void Chat::interact(bool multiline, bool single_turn) {
  if (input_is_terminal()) {
    if (!conversation_) note("Each message is continued as plain text, with no memory of the earlier ones.");
    note(kHelp);
  }
  while (const std::optional<std::string> message = read_message(multiline)) {
    if (*message == "/exit" || *message == "/quit") return;
    if (*message == "/help") {
      print_stderr(fmt::format("{}\n", kHelp));
    } else if (*message == "/clear") {
      if (conversation_) conversation_->clear();
      note("[new chat]");
    } else if (*message == "/regen") {
      answer_again();
    } else if (!message->empty() && try_answer(*message) && single_turn) {
      return;
    }
  }
}

}  // namespace quern::cli
