#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "base/os/system.h"

namespace quern::cli {

// Reads lines from the terminal. Pasted text stays in one line, newlines included, and Ctrl-C abandons a line.
class LineEditor {
 public:
  // What a person presses to end the input.
  static constexpr std::string_view kEndKey = by_system("Ctrl-D", "Ctrl-D", "Ctrl-Z Enter");

  // Discards unread input.
  virtual ~LineEditor() = default;

  struct Line {
    std::string text;
    bool interrupted = false;
  };
  // Nothing at the end of the input.
  virtual std::optional<Line> read(std::string prompt) = 0;

 protected:
  // Keys that are closer together than this were not typed one by one.
  static constexpr std::chrono::milliseconds kBurstGap{10};
};

// It is libedit, or on Windows the console's own editing.
std::unique_ptr<LineEditor> make_line_editor();

}  // namespace quern::cli
