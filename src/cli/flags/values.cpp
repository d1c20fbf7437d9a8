#include "cli/flags/values.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "base/error.h"
#include "base/strings.h"

namespace quern::cli {
namespace {

constexpr size_t kMaxListLength = 10000;

void append_range(std::vector<int>& values, std::string_view text, int min) {
  const size_t dash = text.find('-', 1);
  const int64_t first = to_integer(text.substr(0, dash), min);
  if (dash == std::string_view::npos) return values.push_back(first);
  const size_t sign = text.find_first_of("+*", dash);
  const int64_t last = to_integer(text.substr(dash + 1, sign - dash - 1), first);
  const bool multiplies = sign != std::string_view::npos && text[sign] == '*';
  const int64_t step = sign == std::string_view::npos ? 1 : to_integer(text.substr(sign + 1), multiplies ? 2 : 1);
  if (multiplies && first < 1) fail("the range '{}' never reaches its end", text);
  for (int64_t value = first; value <= last; value = multiplies ? value * step : value + step) {
    if (values.size() >= kMaxListLength) fail("the range '{}' has more than {} values", text, kMaxListLength);
    values.push_back(value);
  }
}

}  // namespace

std::string trimmed(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(kSpaces) + 1));
}

std::vector<std::string> to_words(std::string_view list) {
  std::vector<std::string> words;
  for (const std::string& item : split(list, ',')) {
    if (std::string word = trimmed(item); !word.empty()) words.push_back(std::move(word));
  }
  return words;
}

bool to_switch(std::string text) {
  text = one_of(lower_case(text), {"1", "true", "on", "enabled", "0", "false", "off", "disabled"});
  return text == "1" || text == "true" || text == "on" || text == "enabled";
}

int64_t to_integer(std::string_view text, int64_t min, int64_t max) {
  int64_t value = 0;
  const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (fault == std::errc::invalid_argument || end != text.data() + text.size()) {
    fail("'{}' is not a whole number", text);
  }
  if (fault != std::errc() || value > max) fail("{} is out of range; the most is {}", text, max);
  if (value < min) fail("{} is out of range; the least is {}", text, min);
  return value;
}

float to_real(const std::string& text) {
  char* end = nullptr;
  const float value = std::strtof(text.c_str(), &end);
  if (text.empty() || *end != '\0' || std::isnan(value)) fail("'{}' is not a number", text);
  return value;
}

std::vector<int> to_integers(std::string_view text, int min) {
  std::vector<int> values;
  for (const std::string& part : split(text, ',')) append_range(values, part, min);
  return values;
}

std::string one_of(const std::string& text, std::initializer_list<std::string_view> choices) {
  if (std::ranges::find(choices, text) != choices.end()) return text;
  fail("'{}' is not one of {}", text, fmt::join(choices, ", "));
}

std::string unescape(std::string_view text) {
  constexpr std::string_view kLetters = "nrt'\"\\";
  constexpr std::string_view kMeanings = "\n\r\t'\"\\";
  std::string plain;
  while (!text.empty()) {
    const size_t known = text.size() > 1 && text[0] == '\\' ? kLetters.find(text[1]) : std::string_view::npos;
    if (known != std::string_view::npos) {
      plain += kMeanings[known];
      text.remove_prefix(2);
    } else if (const auto byte = text.size() > 3 && text.starts_with("\\x")
                                     ? parse_integer<uint8_t>(text.substr(2, 2), 16)
                                     : std::nullopt) {
      plain += static_cast<char>(*byte);
      text.remove_prefix(4);
    } else {
      plain += text[0];
      text.remove_prefix(1);
    }
  }
  return plain;
}

}  // namespace quern::cli
