// The ways in which an editor ends a completion at a line's end.
#pragma once

#include <optional>
#include <string_view>

namespace quern {

struct LineLimits {
  int min_indent = 0;      // a line after the first with fewer spaces and tabs ends the reply
  double max_seconds = 0;  // after which the next newline ends it; 0 for no limit
};

class LineWatcher {
 public:
  explicit LineWatcher(LineLimits limits = {}) : limits_(limits) {}

  // Takes a token's text and the time since the first token. Returns the part of it that belongs to the reply.
  std::string_view push(std::string_view text, double seconds) {
    for (size_t at = 0; at < text.size() && limits_.min_indent > 0; ++at) {
      if (text[at] == ' ' || text[at] == '\t') {
        if (indent_) ++*indent_;
      } else if (indent_ && *indent_ < limits_.min_indent) {
        reached_ = true;
        return text.substr(0, at);
      } else {
        indent_ = text[at] == '\n' ? std::optional(0) : std::nullopt;
      }
    }
    if (limits_.max_seconds > 0 && seconds > limits_.max_seconds && text.find('\n') != std::string_view::npos)
      reached_ = true;
    return text;
  }

  bool reached() const { return reached_; }

 private:
  LineLimits limits_;
  std::optional<int> indent_;  // of the current line, while nothing else stands on it
  bool reached_ = false;
};

}  // namespace quern
