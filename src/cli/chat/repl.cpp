#include "cli/chat/repl.h"

#include <algorithm>

#include "base/os/signals.h"
#include "base/os/user_folders.h"
#include "cli/chat/chat_file.h"
#include "cli/chat/line_editor.h"
#include "cli/chat/text_printer.h"
#include "cli/console.h"
#include "cli/flags/prompt_flags.h"
#include "cli/flags/values.h"
#include "text/text_file.h"

namespace quern::cli {
namespace {

constexpr std::string_view kHelp = R"(/read FILE   put a text file before the next message
/image FILE  put a picture before the next message
/regen       answer the last message again
/tool TEXT   give the result of a tool call
/save FILE   save the chat
/load FILE   go on with a saved chat
/clear       start over
/exit        leave, as do /bye and {}
Ctrl-C stops a reply or clears the line. A backslash at the end of a line continues the message.
)";

// The name in "/name" or "/name argument". Empty for a message, such as one that begins with a path.
std::string_view command_in(std::string_view input) {
  const std::string_view word = input.substr(0, input.find_first_of(" \t\n"));
  const auto is_letter = [](uint8_t byte) { return std::isalpha(byte) != 0 || byte == '?'; };
  return word.starts_with('/') && std::ranges::all_of(word.substr(1), is_letter) ? word.substr(1) : "";
}

// As a shell would take it: a terminal puts quotes around a file that is dropped on it.
std::filesystem::path path_in(std::string_view command, std::string text) {
  if (text.size() > 1 && text.front() == text.back() && (text[0] == '\'' || text[0] == '"'))
    text = text.substr(1, text.size() - 2);
  if (text.empty()) fail("/{} needs the name of a file", command);
  return text.starts_with("~/") ? home_path(text.substr(2)) : std::filesystem::path(text);
}

class Repl {
 public:
  Repl(Chat& chat, const ReplOptions& options, nlohmann::ordered_json pictures)
      : chat_(chat), options_(options), pictures_(std::move(pictures)) {
    if (!input_is_terminal()) return;
    editor_ = make_line_editor();
    if (!chat.has_template()) note("Each message is continued as plain text, with no memory of the earlier ones.");
    note(fmt::format("/help lists the commands. Ctrl-C stops a reply, and {} leaves.", LineEditor::kEndKey));
  }

  int run() {
    while (!status_) {
      const std::string input = read_input();
      const std::string_view command = command_in(input);
      try {
        if (!command.empty()) {
          run_command(command, trimmed(std::string_view(input).substr(command.size() + 1)));
        } else if (!input.empty()) {
          after_reply(chat_.send(attached_ + decode_text(input, "the message"), pictures_));
          drop_attachments();
        }
      } catch (const Error& error) {
        // A mistake must not cost a person the chat. A script is better off with a failure.
        if (!editor_) throw;
        print_stderr(printable(fmt::format("[{}{}]\n", command.empty() ? "not sent: " : "", error.what())));
        if (!command.empty()) continue;
        if (!attached_.empty()) print_stderr("[the text from /read is dropped]\n");
        if (!pictures_.empty()) print_stderr("[the pictures are dropped]\n");
        drop_attachments();
      }
    }
    return *status_;
  }

 private:
  std::optional<LineEditor::Line> next_line(bool first) {
    if (editor_ && first) print_stderr("\n");
    if (editor_) return editor_->read(first ? "> " : "  ");
    std::optional<std::string> text = read_line();
    return text ? std::optional(LineEditor::Line{std::move(*text)}) : std::nullopt;
  }

  // One message or command, which may be empty. Sets the status if the input has ended.
  std::string read_input() {
    std::string input;
    for (bool more = true; more;) {
      std::optional<LineEditor::Line> line = next_line(input.empty());
      if (!line) {
        if (editor_) print_stderr("\n");
        if (input.empty()) status_ = 0;
        break;
      }
      if (line->interrupted) {
        if (input.empty() && line->text.empty()) status_ = kInterruptedStatus;
        return "";
      }
      const bool marked = line->text.ends_with('\\');
      if (marked) line->text.pop_back();
      const bool is_command = input.empty() && !command_in(line->text).empty();
      more = options_.multiline ? !marked && !is_command : marked;
      input += line->text + (more ? "\n" : "");
    }
    return input;
  }

  void run_command(std::string_view name, const std::string& argument) {
    if (name == "read") return attach(path_in(name, argument));
    if (name == "image") return attach_picture(path_in(name, argument));
    if (name == "tool") return after_reply(chat_.send_tool_result(decode_text(argument, "the result")));
    if (name == "save") return save(path_in(name, argument));
    if (name == "load") return load(path_in(name, argument));
    const bool leaves = name == "exit" || name == "quit" || name == "bye";
    const bool helps = name == "help" || name == "?";
    if (!leaves && !helps && name != "clear" && name != "regen")
      fail("/{} is not a command; /help lists them, and a space before it sends it to the model", name);
    if (!argument.empty()) fail("/{} takes nothing after it", name);
    if (leaves) status_ = 0;
    if (helps) print_stderr(fmt::format(kHelp, LineEditor::kEndKey));
    if (name == "regen") after_reply(chat_.regenerate());
    if (name == "clear") {
      chat_.replace(nlohmann::ordered_json::array());
      drop_attachments();
      note("[new chat]");
    }
  }

  void attach(const std::filesystem::path& path) {
    const std::string text = without_final_newline(read_text_file(path));
    if (text.empty()) fail("{} is empty", path.string());
    attached_ += text + "\n\n";
    note(fmt::format("[{} bytes will go before the next message]", text.size()));
  }

  void attach_picture(const std::filesystem::path& path) {
    chat_.require_pictures();
    pictures_.push_back(picture_part_of(path));
    note("[the picture will go before the next message]");
  }

  void drop_attachments() {
    attached_.clear();
    pictures_.clear();
  }

  void save(const std::filesystem::path& path) const {
    if (chat_.messages().empty() || !chat_.has_template()) fail("there are no messages to save");
    save_chat(path, chat_.messages());
    note(fmt::format("[saved {} messages]", chat_.messages().size()));
  }

  void load(const std::filesystem::path& path) {
    if (!chat_.has_template()) fail("a saved chat needs a chat template");
    chat_.replace(load_chat(path));
    note(fmt::format("[loaded {} messages{}]", chat_.messages().size(),
                     chat_.awaits_answer() ? "; /regen answers the last" : ""));
  }

  void after_reply(std::optional<FinishReason> reason) {
    if (!reason) return note("[the next call needs its result too]");
    if (reason == FinishReason::kCancelled) print_stderr("[stopped]\n");
    if (options_.single_turn) status_ = 0;
  }

  Chat& chat_;
  ReplOptions options_;
  nlohmann::ordered_json pictures_;     // by /image
  std::unique_ptr<LineEditor> editor_;  // at a terminal
  std::string attached_;                // by /read
  std::optional<int> status_;
};

}  // namespace

int run_repl(Chat& chat, const ReplOptions& options, nlohmann::ordered_json pictures) {
  return Repl(chat, options, std::move(pictures)).run();
}

}  // namespace quern::cli
