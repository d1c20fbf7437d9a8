#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "cli/chat/input_history.h"

struct editline;

namespace quern::cli {

// Reads lines from the terminal with libedit. Pasted text stays in one line, newlines included, and Ctrl-C abandons a
// line.
class LineEditor {
 public:
  LineEditor();
  // Discards unread input.
  ~LineEditor();
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;

  struct Line {
    std::string text;
    bool interrupted = false;
  };
  // Nothing at the end of the input.
  std::optional<Line> read(std::string prompt);

 private:
  static LineEditor& of(editline* editor);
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

}  // namespace quern::cli
