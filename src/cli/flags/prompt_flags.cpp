#include "cli/flags/prompt_flags.h"

#include "base/error.h"
#include "cli/flags/values.h"
#include "text/text_file.h"

namespace quern::cli {

void Escapes::add_to(Flags& flags) {
  flags.set("-e, --escape", "expand \\n, \\t and the like in files too", asked, true);
  flags.set("--no-escape", "expand them nowhere", asked, false);
}

std::string Escapes::in_argument(const std::string& text) const { return asked.value_or(true) ? unescape(text) : text; }

std::string Escapes::in_file(const std::string& text) const { return asked.value_or(false) ? unescape(text) : text; }

void TextFlags::add_to(Flags& flags, std::string_view text_spelling, std::string_view file_spelling,
                       const std::string& what) {
  const auto take = [this, what](std::optional<std::string>& target) {
    return [this, what, &target](const std::string& value) {
      target = value;
      if (text && file) fail("{} was given both as text and as a file", what);
    };
  };
  flags.add(text_spelling, what, take(text));
  flags.keeps_one_value();
  flags.add(file_spelling, what + ", from a file", take(file));
  flags.keeps_one_value();
}

std::optional<std::string> TextFlags::read(const Escapes& escapes) const {
  if (text) return escapes.in_argument(*text);
  if (!file) return std::nullopt;
  return escapes.in_file(*file == "-" ? read_standard_input() : read_text_file(*file));
}

std::string without_final_newline(std::string text) {
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

}  // namespace quern::cli
