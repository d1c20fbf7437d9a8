#pragma once

#include <optional>
#include <string>

#include "cli/flags/flags.h"

namespace quern::cli {

// Escapes are expanded in text from the command line unless --no-escape is given, and in files only if -e is.
// A file of source code would otherwise be changed without notice.
struct Escapes {
  std::optional<bool> asked;

  void add_to(Flags& flags);
  std::string in_argument(const std::string& text) const;
  std::string in_file(const std::string& text) const;
};

// A text that one flag gives directly and another names the file of.
struct TextFlags {
  std::optional<std::string> text;
  std::optional<std::string> file;

  void add_to(Flags& flags, std::string_view text_spelling, std::string_view file_spelling, const std::string& what);
  // Nothing if neither flag was given.
  std::optional<std::string> read(const Escapes& escapes) const;
};

// Editors end a file with a newline that its author does not mean as part of a prompt.
std::string without_final_newline(std::string text);

}  // namespace quern::cli
