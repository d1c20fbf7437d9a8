#include "text/chat/value_reader.h"

#include <fmt/core.h>

#include <algorithm>

#include <nlohmann/json.hpp>
#include "base/json_parse.h"
#include "base/strings.h"
#include "text/grammar/notation.h"
#include "text/utf8.h"

namespace quern::chat {
namespace {

constexpr int kMaxDepth = 100;

}  // namespace

std::string json_object(const ValueReader::Members& members) {
  std::string json = "{";
  for (const auto& [key, value] : members)
    json += fmt::format("{}{}:{}", json.size() > 1 ? "," : "", to_text(key), value);
  return json + '}';
}

void ValueReader::skip_space() { rest_.remove_prefix(std::min(rest_.find_first_not_of(kSpaces), rest_.size())); }

bool ValueReader::take(std::string_view text) {
  skip_space();
  return take_prefix(rest_, text);
}

bool ValueReader::at_end() {
  skip_space();
  return rest_.empty();
}

std::string_view ValueReader::take_while(const std::function<bool(char)>& belongs) {
  skip_space();
  const std::string_view found = rest_.substr(0, std::ranges::find_if_not(rest_, belongs) - rest_.begin());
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
  std::optional<uint32_t> code = take_hex(rest_, letter == 'x' ? 2 : letter == 'u' ? 4 : 8);
  if (!code) return false;
  if (*code >= 0xD800 && *code < 0xDC00 && rest_.starts_with("\\u")) {
    std::string_view ahead = rest_.substr(2);
    if (const auto second = take_hex(ahead, 4); second >= 0xDC00U && second <= 0xDFFFU) {
      code = 0x10000 + ((*code - 0xD800) << 10) + (*second - 0xDC00);
      rest_ = ahead;
    }
  }
  append_utf8(text, (*code >= 0xD800 && *code <= 0xDFFF) || *code > grammar::kLastChar ? 0xFFFD : *code);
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
  const std::string_view bare = take_while([link](char c) { return c != link && is_name_byte(c); });
  std::optional<std::string> found = bare.empty() ? string() : std::string(bare);
  if (!take({&link, 1})) found.reset();
  return found;
}

std::optional<std::string> ValueReader::word() {
  std::string json(take_while([](char c) { return is_alphanumeric(c) || c == '-' || c == '+' || c == '.'; }));
  json = json == "True" ? "true" : json == "False" ? "false" : json == "None" ? "null" : json;
  return nlohmann::ordered_json::accept(json) ? std::optional(json) : std::nullopt;
}

bool ValueReader::read_list(std::string_view closer, const std::function<bool()>& read_item) {
  ++depth_;
  for (bool open = true; !take(closer); open = take(",")) {
    if (!open || !read_item()) return false;
  }
  --depth_;
  return true;
}

std::optional<std::string> ValueReader::items(std::string_view closer) {
  std::string json;
  const bool whole = read_list(closer, [&] {
    const std::optional<std::string> item = value();
    if (item) json.append(json.empty() ? "" : ",").append(*item);
    return item.has_value();
  });
  return whole ? std::optional('[' + json + ']') : std::nullopt;
}

std::optional<ValueReader::Members> ValueReader::members(char link, std::string_view closer) {
  Members found;
  const bool whole = read_list(closer, [&] {
    std::optional<std::string> name = key(link);
    std::optional<std::string> json = name ? value() : std::nullopt;
    if (json) found.emplace_back(std::move(*name), std::move(*json));
    return json.has_value();
  });
  return whole ? std::optional(std::move(found)) : std::nullopt;
}

std::optional<std::string> ValueReader::value() {
  if (depth_ > kMaxDepth || at_end()) return std::nullopt;
  if (take("[")) return items("]");
  if (take("(")) return items(")");
  if (take("{")) {
    const std::optional<Members> found = members(':', "}");
    return found ? std::optional(json_object(*found)) : std::nullopt;
  }
  if (rest_[0] != '"' && rest_[0] != '\'' && rest_[0] != '<') return word();
  const std::optional<std::string> text = string();
  return text ? std::optional(to_text(*text)) : std::nullopt;
}

}  // namespace quern::chat
