#include "cli/chat/text_printer.h"

#include <utf8proc.h>

#include <utility>

#include "base/os/process.h"
#include "cli/console.h"
#include "text/utf8.h"

namespace quern::cli {

bool environment_allows_color() { return environment_value("NO_COLOR").empty() && environment_value("TERM") != "dumb"; }

std::string printable(std::string_view text) {
  constexpr char32_t kControlPictures = 0x2400;
  constexpr char32_t kReplacement = 0xFFFD;
  std::string shown;
  while (!text.empty()) {
    const Utf8Char next = first_char(text);
    text.remove_prefix(next.length);
    if (!next.valid() || (next.code >= 0x7F && next.code < 0xA0)) {
      append_utf8(shown, kReplacement);
    } else if (next.code >= ' ' || next.code == '\n' || next.code == '\t') {
      append_utf8(shown, next.code);
    } else if (next.code != '\r') {
      append_utf8(shown, kControlPictures + next.code);
    }
  }
  return shown;
}

void TextPrinter::print(std::string_view text) {
  if (!terminal_) return write(text);
  constexpr int kTabWidth = 8;
  width_ = terminal_width(stream_);
  const std::string shown = printable(text);
  for (std::string_view rest = shown; !rest.empty();) {
    const Utf8Char next = first_char(rest);
    const std::string_view bytes = rest.substr(0, next.length);
    rest.remove_prefix(next.length);
    const int width = utf8proc_charwidth(static_cast<utf8proc_int32_t>(next.code));
    const bool is_space = next.code == ' ' || next.code == '\t' || next.code == '\n';
    // Scripts with wide characters have no spaces, and may be broken before any of them.
    if (is_space || width > 1) {
      place_word();
      in_long_word_ = false;
    }
    if (next.code == '\n') {
      ready_ += '\n';
      column_ = gap_width_ = 0;
      gap_.clear();
    } else if (is_space) {
      gap_ += bytes;
      gap_width_ += next.code == ' ' ? 1 : kTabWidth - (column_ + gap_width_) % kTabWidth;
    } else {
      word_ += bytes;
      word_width_ += width;
      if (!in_long_word_ && word_width_ < width_) continue;
      place_word();
      in_long_word_ = true;
    }
  }
  write(std::exchange(ready_, {}));
}

void TextPrinter::place_word() {
  if (word_.empty()) return;
  if (width_ > 0 && column_ > 0 && !in_long_word_ && column_ + gap_width_ + word_width_ > width_) {
    ready_ += '\n';
    column_ = gap_width_ = 0;
    gap_.clear();
  }
  ready_.append(std::exchange(gap_, {})).append(std::exchange(word_, {}));
  column_ += std::exchange(gap_width_, 0) + std::exchange(word_width_, 0);
  if (width_ > 0 && column_ > width_) column_ = (column_ - 1) % width_ + 1;
}

// Each piece resets its own style, so the terminal is left as it was however the process ends.
void TextPrinter::write(std::string_view text) const {
  if (text.empty()) return;
  const std::string styled = dim_ ? "\x1b[2m" + std::string(text) + "\x1b[0m" : std::string(text);
  stream_ == StandardStream::kOutput ? cli::print(styled) : print_stderr(styled);
}

}  // namespace quern::cli
