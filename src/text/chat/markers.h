// The texts that give a reply its structure, and how they are found in it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace quern::chat {

// A marker may have holes, each one byte, for the parts that differ from call to call.
inline constexpr char kNameHole = '\1';    // the tool's name
inline constexpr char kIdHole = '\2';      // the call's id
inline constexpr char kNumberHole = '\3';  // the call's place among others
inline constexpr char kKeyHole = '\4';     // a parameter's name
inline constexpr std::string_view kHoles = "\1\2\3\4";

inline constexpr std::string_view kSpaces = " \t\r\n";
inline constexpr size_t kMaxToolNameLength = 256;

constexpr bool is_space(char c) { return c == ' ' || c == '\n' || c == '\t' || c == '\r'; }
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_alphanumeric(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || is_digit(c); }

// Whether a byte may be part of a tool's name.
constexpr bool is_name_byte(char c) {
  return is_alphanumeric(c) || (c & 0x80) != 0 || std::string_view("_-.:/$").find(c) != std::string_view::npos;
}

std::string_view trim_start(std::string_view text);
std::string_view trim_end(std::string_view text);
inline std::string_view trim(std::string_view text) { return trim_end(trim_start(text)); }
inline std::string_view leading_space(std::string_view text) {
  return text.substr(0, text.size() - trim_start(text).size());
}
inline std::string_view trailing_space(std::string_view text) { return text.substr(trim_end(text).size()); }

inline bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }
std::string replaced(std::string_view text, std::string_view part, std::string_view replacement);

// The length of the tag that `text` starts with, such as <think> or [ARGS], or 0.
size_t tag_length(std::string_view text);
bool has_tag(std::string_view text);

// What both texts start with, less any tag, word or character that would be cut in two.
std::string_view common_start(std::string_view a, std::string_view b);

struct MarkerMatch {
  enum class Verdict : uint8_t { kNo, kUndecided, kYes };

  Verdict verdict = Verdict::kNo;
  size_t length = 0;
  std::string_view name;  // of the last hole for a name or a key
  std::string_view id;
};

// Whether `text`, which may still grow, starts with `marker`. White space within the marker may differ; any at its end
// must be there. It reads a bounded number of bytes.
MarkerMatch match_marker(std::string_view marker, std::string_view text);

// Tries markers in turn at one place in a text that may still grow.
struct Lookahead {
  std::string_view text;
  bool final = false;
  bool undecided = false;  // a test needed more text, so this and all later tests fail
  MarkerMatch found;       // by the last test that passed

  bool matches(std::string_view marker);
  bool starts_with(std::string_view exact);
};

}  // namespace quern::chat
