#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace quern::chat {

// Reads values written as JSON, as Python literals or in Gemma's notation, and gives them as compact JSON. Numbers keep
// their digits. Each function skips leading white space, and gives nothing if the text is malformed.
class ValueReader {
 public:
  using Members = std::vector<std::pair<std::string, std::string>>;  // plain keys, and values as JSON

  explicit ValueReader(std::string_view text) : rest_(text) {}

  std::optional<std::string> value();
  std::optional<std::string> string();  // plain, not as JSON

  // The members after an opening bracket, up to and with `closer`. `link` comes between a key and its value.
  std::optional<Members> members(char link, std::string_view closer);

  // Empty if there is none.
  std::string_view name();

  // The text before `marker`, with no white space skipped. The marker is taken too.
  std::optional<std::string_view> until(std::string_view marker);

  bool take(std::string_view text);
  bool at_end();

 private:
  void skip_space();
  bool append_value(std::string& json, int depth);
  bool append_items(std::string& json, std::string_view closer, bool keyed, int depth);
  bool append_word(std::string& json);
  bool append_escape(std::string& text);
  std::optional<char32_t> hex(size_t digits);
  std::optional<std::string> key(char link);

  std::string_view rest_;
};

// Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);
std::string json_object(const ValueReader::Members& members);

}  // namespace quern::chat
