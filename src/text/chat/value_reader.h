#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
#include "text/chat/call_markers.h"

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
  std::string_view name() { return take_while(is_name_byte); }

  // The text before `marker`, with no white space skipped. The marker is taken too.
  std::optional<std::string_view> until(std::string_view marker);

  bool take(std::string_view text);
  bool at_end();

 private:
  void skip_space();
  // Reads items with commas between them, up to and with `closer`. A comma may follow the last.
  bool read_list(std::string_view closer, const std::function<bool()>& read_item);
  std::optional<std::string> items(std::string_view closer);
  std::optional<std::string> word();
  std::string_view take_while(const std::function<bool(char)>& belongs);
  bool append_escape(std::string& text);
  std::optional<std::string> key(char link);

  std::string_view rest_;
  int depth_ = 0;
};

std::string json_object(const ValueReader::Members& members);

}  // namespace quern::chat
