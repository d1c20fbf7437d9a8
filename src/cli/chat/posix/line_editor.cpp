#include "cli/chat/line_editor.h"

#include <histedit.h>

#include <clocale>
#include <utility>

#include "base/error.h"
#include "base/os/posix/tty.h"
#include "base/os/process.h"
#include "base/os/signals.h"
#include "base/os/terminal.h"
#include "cli/chat/posix/input_history.h"
#include "cli/chat/text_printer.h"
#include "text/utf8.h"

namespace quern::cli {
namespace {

using namespace std::chrono_literals;

// A signal that another thread takes does not end a wait, so Ctrl-C is looked for this often.
constexpr auto kInterruptPoll = 100ms;

// libedit does not know bracketed paste. `next_key` takes the text out of the input, and gives it this key instead.
constexpr std::string_view kPasteStart = "\x1b[200~";
constexpr std::string_view kPasteEnd = "\x1b[201~";
constexpr wchar_t kInsertPasteKey = 0x1D;

constexpr std::pair<const char*, const char*> kBindings[] = {
    {"^]", "insert-paste"},
    {"^I", "ed-insert"},
    {"^R", "em-inc-search-prev"},
    {"^W", "ed-delete-prev-word"},
    {"\\e[1~", "ed-move-to-beg"},
    {"\\e[4~", "ed-move-to-end"},
    {"\\e[3~", "ed-delete-next-char"},
    {"\\e[1;5D", "ed-prev-word"},
    {"\\e[1;5C", "em-next-word"},
};

bool is_newline(char byte) { return byte == '\n' || byte == '\r'; }

// The terminal's driver may have swapped CR and LF, so a pair in either order is one line end.
size_t newline_length(std::string_view text) {
  if (text.empty() || !is_newline(text[0])) return 0;
  return text.size() > 1 && is_newline(text[1]) && text[1] != text[0] ? 2 : 1;
}

void set_bracketed_paste(bool on) {
  if (environment_value("TERM") == "dumb") return;
  std::fputs(on ? "\x1b[?2004h" : "\x1b[?2004l", echo_stream());
  std::fflush(echo_stream());
}

EditLine* open_editor() {
  // libedit decodes by the locale, and in the C locale would drop all but ASCII.
  std::setlocale(LC_CTYPE, kSystem == System::kMacOs ? "UTF-8" : "C.UTF-8");
  EditLine* editor = el_init("quern", stdin, echo_stream(), stderr);
  if (editor == nullptr) fail("cannot set up the terminal for editing");
  return editor;
}

class LibeditEditor final : public LineEditor {
 public:
  LibeditEditor();
  ~LibeditEditor() override;
  std::optional<Line> read(std::string prompt) override;

 private:
  static LibeditEditor& of(editline* editor);
  // Nothing at the end of the input.
  std::optional<wchar_t> next_key();
  bool receive(std::chrono::milliseconds timeout);
  bool starts_with(std::string_view sequence);
  void take_paste();

  InputHistory history_;
  std::unique_ptr<editline, void (*)(editline*)> editor_;
  std::string prompt_;
  std::string input_;   // read, and not yet given to libedit
  std::string pasted_;  // waiting to be inserted
  bool input_has_ended_ = false;
  bool interrupted_ = false;
};

LibeditEditor::LibeditEditor() : editor_(open_editor(), el_end) {
  EditLine* editor = editor_.get();
  el_set(editor, EL_CLIENTDATA, this);
  el_set(editor, EL_EDITOR, "emacs");
  el_set(editor, EL_HIST, history, history_.get());
  el_set(editor, EL_PROMPT, +[](EditLine* self) { return of(self).prompt_.data(); });
  el_wset(
      editor, EL_GETCFN, +[](EditLine* self, wchar_t* key) {
        const std::optional<wchar_t> next = of(self).next_key();
        *key = next.value_or(0);
        return next ? 1 : 0;
      });
  el_wset(
      editor, EL_ADDFN, L"insert-paste", L"Insert pasted text", +[](EditLine* self, wint_t /*key*/) -> unsigned char {
        el_insertstr(self, std::exchange(of(self).pasted_, {}).c_str());
        return CC_REFRESH;
      });
  for (const auto& [key, command] : kBindings) el_set(editor, EL_BIND, key, command, nullptr);
}

LibeditEditor::~LibeditEditor() {
  // The rest of a long paste is still on its way.
  while (receive(kBurstGap)) input_.clear();
  discard_typed_input();
}

std::optional<LineEditor::Line> LibeditEditor::read(std::string prompt) {
  prompt_ = std::move(prompt);
  interrupted_ = false;
  const Interrupt interrupt;
  was_resumed();  // what follows sets the terminal up anyway
  el_resize(editor_.get());
  el_set(editor_.get(), EL_PREP_TERM, 1);  // before the prompt shows, or an early answer would be echoed twice
  set_bracketed_paste(true);
  int count = 0;
  const char* text = el_gets(editor_.get(), &count);
  set_bracketed_paste(false);
  if (text == nullptr || input_has_ended_) return std::nullopt;
  Line line = {text, interrupted_};
  if (line.text.ends_with('\n')) line.text.pop_back();
  if (!line.interrupted && !line.text.empty()) history_.add(line.text);
  return line;
}

LibeditEditor& LibeditEditor::of(editline* editor) {
  void* self = nullptr;
  el_get(editor, EL_CLIENTDATA, &self);
  return *static_cast<LibeditEditor*>(self);
}

std::optional<wchar_t> LibeditEditor::next_key() {
  while (input_.empty() && !input_has_ended_ && !Interrupt::raised()) {
    if (was_resumed()) {
      // The shell has put the terminal in its own modes, which libedit does not know.
      el_set(editor_.get(), EL_PREP_TERM, 0);
      el_set(editor_.get(), EL_PREP_TERM, 1);
      set_bracketed_paste(true);
      el_set(editor_.get(), EL_REFRESH);
    }
    receive(kInterruptPoll);
  }
  if (Interrupt::raised()) {
    input_.clear();
    interrupted_ = true;
    return L'\n';
  }
  if (input_.empty()) return std::nullopt;
  if (starts_with(kPasteStart)) {
    take_paste();
    return kInsertPasteKey;
  }
  if (is_newline(input_[0])) {
    // Where a paste is not bracketed, its newlines differ from Enter in that more follows at once.
    if (input_.size() <= 2) receive(kBurstGap);
    input_.erase(0, newline_length(input_));
    if (input_.empty()) return L'\n';
    pasted_ = "\n";
    return kInsertPasteKey;
  }
  while (first_char(input_).form == Utf8Char::Form::kCutOff && receive(kInterruptPoll)) {
  }
  const Utf8Char next = first_char(input_);
  input_.erase(0, next.length);
  return next.valid() ? static_cast<wchar_t>(next.code) : L'\uFFFD';
}

// Returns whether anything came.
bool LibeditEditor::receive(std::chrono::milliseconds timeout) {
  const std::optional<std::string> bytes = read_available_input(timeout);
  input_has_ended_ = !bytes;
  input_ += bytes.value_or("");
  return bytes && !bytes->empty();
}

// Waits briefly for the rest of a sequence that has begun.
bool LibeditEditor::starts_with(std::string_view sequence) {
  while (input_.size() < sequence.size() && sequence.starts_with(input_) && receive(kInterruptPoll)) {
  }
  return input_.starts_with(sequence);
}

void LibeditEditor::take_paste() {
  while (input_.find(kPasteEnd) == std::string::npos && !input_has_ended_ && !Interrupt::raised())
    receive(kInterruptPoll);
  const size_t end = std::min(input_.find(kPasteEnd), input_.size());
  std::string text;
  for (std::string_view rest = std::string_view(input_).substr(0, end).substr(kPasteStart.size()); !rest.empty();) {
    const size_t newline = newline_length(rest);
    text += newline > 0 ? '\n' : rest[0];
    rest.remove_prefix(std::max<size_t>(newline, 1));
  }
  pasted_ = printable(text);
  input_.erase(0, end + kPasteEnd.size());
}

}  // namespace

std::unique_ptr<LineEditor> make_line_editor() { return std::make_unique<LibeditEditor>(); }

}  // namespace quern::cli
