#include "text/chat/value_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "text/chat/call_markers.h"
#include "text/grammar/notation.h"
#include "text/utf8.h"

namespace quern::chat {
namespace {

constexpr int kMaxDepth = 100;

bool is_json_number(std::string_view text) {
  const auto take_one_of = [&text](std::string_view chars) {
    const bool found = !text.empty() && chars.find(text[0]) != std::string_view::npos;
    text.remove_prefix(found ? 1 : 0);
    return found;
  };
  const auto take_digits = [&] {
    const bool any = take_one_of("0123456789");
    while (take_one_of("0123456789")) {
    }
    return any;
  };
  take_one_of("-");
  if (!take_one_of("0") && !take_digits()) return false;
  if (take_one_of(".") && !take_digits()) return false;
  if (take_one_of("eE")) {
    take_one_of("+-");
    if (!take_digits()) return false;
  }
  return text.empty();
}

bool is_json_double(std::string_view text) {
  double value = 0;
  return is_json_number(text) && std::from_chars(text.data(), text.data() + text.size(), value).ec == std::errc();
}

}  // namespace

std::string json_string(std::string_view text) {
  std::string json = "\"";
  while (!text.empty()) {
    const Utf8Char next = first_char(text);
    if (!next.valid()) {
      json += "\uFFFD";
    } else if (const size_t short_form = std::string_view("\"\\\n\r\t").find(text[0]);
               short_form != std::string::npos) {
      json += {'\\', "\"\\nrt"[short_form]};
    } else if (next.code < 0x20) {
      json += fmt::format("\\u{:04x}", uint32_t{next.code});
    } else {
      json += text.substr(0, next.length);
    }
    text.remove_prefix(next.length);
  }
  return json + '"';
}

std::string json_object(const ValueReader::Members& members) {
  std::string json = "{";
  for (const auto& [key, value] : members)
    json += fmt::format("{}{}:{}", json.size() > 1 ? "," : "", json_string(key), value);
  return json + '}';
}

void ValueReader::skip_space() { rest_.remove_prefix(std::min(rest_.find_first_not_of(kSpaces), rest_.size())); }

bool ValueReader::take(std::string_view text) {
  skip_space();
  if (!rest_.starts_with(text)) return false;
  rest_.remove_prefix(text.size());
  return true;
}

bool ValueReader::at_end() {
  skip_space();
  return rest_.empty();
}

std::string_view ValueReader::name() {
  skip_space();
  const std::string_view found = rest_.substr(0, std::ranges::find_if_not(rest_, is_name_byte) - rest_.begin());
  rest_.remove_prefix(found.size());
  return found;
}

std::optional<std::string_view> ValueReader::until(std::string_view marker) {
  const size_t end = rest_.find(marker);
  if (end == std::string_view::npos) return std::nullopt;
  const std::string_view found = rest_.substr(0, end);
  rest_.remove_prefix(end + marker.size());
  return found;
}

std::optional<char32_t> ValueReader::hex(size_t digits) {
  uint32_t code = 0;
  const std::string_view number = rest_.substr(0, digits);
  const char* end = number.data() + number.size();
  if (number.size() < digits || std::from_chars(number.data(), number.data() + number.size(), code, 16).ptr != end)
    return std::nullopt;
  rest_.remove_prefix(digits);
  return code;
}

bool ValueReader::append_escape(std::string& text) {
  if (rest_.empty()) return false;
  const char letter = rest_[0];
  rest_.remove_prefix(1);
  if (const size_t known = std::string_view("\"'\\/bfnrt").find(letter); known != std::string_view::npos) {
    text += "\"'\\/\b\f\n\r\t"[known];
    return true;
  }
  if (letter != 'x' && letter != 'u' && letter != 'U') {
    text += {'\\', letter};  // as in Python, which is what a model means by '\d'
    return true;
  }
  std::optional<char32_t> code = hex(letter == 'x' ? 2 : letter == 'u' ? 4 : 8);
  if (!code) return false;
  if (*code >= 0xD800 && *code < 0xDC00 && rest_.starts_with("\\u")) {
    ValueReader ahead(rest_.substr(2));
    if (const std::optional<char32_t> second = ahead.hex(4); second >= 0xDC00 && second <= 0xDFFF) {
      code = 0x10000 + ((*code - 0xD800) << 10) + (*second - 0xDC00);
      rest_ = ahead.rest_;
    }
  }
  append_utf8(text, (*code >= 0xD800 && *code <= 0xDFFF) || *code > grammar::kLastChar ? U'\uFFFD' : *code);
  return true;
}

std::optional<std::string> ValueReader::string() {
  if (take(grammar::kGemmaQuote)) {
    const std::optional<std::string_view> text = until(grammar::kGemmaQuote);
    return text ? std::optional<std::string>(*text) : std::nullopt;
  }
  const char quote = take("'") ? '\'' : '"';
  if (quote == '"' && !take("\"")) return std::nullopt;
  for (std::string text; !rest_.empty();) {
    const char byte = rest_[0];
    rest_.remove_prefix(1);
    if (byte == quote) return text;
    if (byte != '\\') {
      text += byte;
    } else if (!append_escape(text)) {
      break;
    }
  }
  return std::nullopt;
}

std::optional<std::string> ValueReader::key(char link) {
  skip_space();
  const auto is_bare = [link](char c) { return c != link && is_name_byte(c); };
  const std::string_view bare = rest_.substr(0, std::ranges::find_if_not(rest_, is_bare) - rest_.begin());
  rest_.remove_prefix(bare.size());
  std::optional<std::string> found = bare.empty() ? string() : std::string(bare);
  if (!take({&link, 1})) found.reset();
  return found;
}

bool ValueReader::append_word(std::string& json) {
  const auto in_word = [](char c) { return is_alphanumeric(c) || c == '-' || c == '+' || c == '.'; };
  std::string_view word = rest_.substr(0, std::ranges::find_if_not(rest_, in_word) - rest_.begin());
  rest_.remove_prefix(word.size());
  word = word == "True" ? "true" : word == "False" ? "false" : word == "None" ? "null" : word;
  json += word;
  return word == "true" || word == "false" || word == "null" || is_json_double(word);
}

bool ValueReader::append_items(std::string& json, std::string_view closer, bool keyed, int depth) {
  json += keyed ? '{' : '[';
  for (bool first = true; !take(closer); first = false) {
    if (!first) {
      if (!take(",")) return false;
      if (take(closer)) break;
      json += ',';
    }
    if (keyed) {
      const std::optional<std::string> name = key(':');
      if (!name) return false;
      json += json_string(*name) + ':';
    }
    if (!append_value(json, depth + 1)) return false;
  }
  json += keyed ? '}' : ']';
  return true;
}

bool ValueReader::append_value(std::string& json, int depth) {
  if (depth > kMaxDepth || at_end()) return false;
  if (take("{")) return append_items(json, "}", true, depth);
  if (take("[")) return append_items(json, "]", false, depth);
  if (take("(")) return append_items(json, ")", false, depth);
  if (rest_[0] != '"' && rest_[0] != '\'' && rest_[0] != '<') return append_word(json);
  const std::optional<std::string> text = string();
  if (text) json += json_string(*text);
  return text.has_value();
}

std::optional<std::string> ValueReader::value() {
  std::string json;
  return append_value(json, 0) ? std::optional(std::move(json)) : std::nullopt;
}

std::optional<ValueReader::Members> ValueReader::members(char link, std::string_view closer) {
  Members found;
  while (!take(closer)) {
    if (!found.empty()) {
      if (!take(",")) return std::nullopt;
      if (take(closer)) break;
    }
    std::optional<std::string> name = key(link);
    std::optional<std::string> json = name ? value() : std::nullopt;
    if (!json) return std::nullopt;
    found.emplace_back(std::move(*name), std::move(*json));
  }
  return found;
}

}  // namespace quern::chat
