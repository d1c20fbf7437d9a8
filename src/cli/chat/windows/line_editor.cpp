#include "cli/chat/line_editor.h"

#include <thread>

#include "base/os/signals.h"
#include "base/os/terminal.h"
#include "base/os/windows/console.h"

namespace quern::cli {
namespace {

constexpr char kCtrlD = 0x04;
constexpr char kCtrlZ = 0x1A;

class ConsoleEditor final : public LineEditor {
 public:
  ~ConsoleEditor() override { discard_typed_input(); }

  std::optional<Line> read(std::string prompt) override {
    const Interrupt interrupt;
    echo(prompt);
    Line line;
    while (true) {
      const std::optional<std::string> part = read_console_line();
      if (part && (part->starts_with(kCtrlZ) || part->starts_with(kCtrlD))) return std::nullopt;
      if (!part || !part->ends_with('\n')) return abandoned();
      line.text += part->substr(0, part->find_last_not_of("\r\n") + 1);
      // The newlines of a paste differ from Enter in that more follows at once.
      if (!await_key(kBurstGap)) return line;
      line.text += '\n';
    }
  }

 private:
  // Ctrl-C's handler runs on a thread of its own, and would end the process if it came after the Interrupt had gone.
  static std::optional<Line> abandoned() {
    for (int waits = 0; waits < 100 && !Interrupt::raised(); ++waits) std::this_thread::sleep_for(kBurstGap);
    if (!Interrupt::raised()) return std::nullopt;
    echo("\n");
    // The console does not tell what was typed. An empty line would end the chat, and lose it.
    return Line{.text = "^C", .interrupted = true};
  }
};

}  // namespace

std::unique_ptr<LineEditor> make_line_editor() { return std::make_unique<ConsoleEditor>(); }

}  // namespace quern::cli
