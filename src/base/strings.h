#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace quern {

using Names = std::vector<std::string>;

inline bool contains(const Names& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

// "a, b, c"
inline std::string joined(const Names& names) { return fmt::to_string(fmt::join(names, ", ")); }

inline std::string upper_case(std::string_view text) {
  std::string upper(text);
  for (char& c : upper) c = c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c;
  return upper;
}

inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
  return lower;
}

// Removes `prefix` from `rest`, if it is there.
inline bool take_prefix(std::string_view& rest, std::string_view prefix) {
  if (!rest.starts_with(prefix)) return false;
  rest.remove_prefix(prefix.size());
  return true;
}

// Nothing unless all of `text` is a number that fits.
template <class Integer>
std::optional<Integer> parse_integer(std::string_view text, int base = 10) {
  Integer value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

// Removes exactly this many hexadecimal digits from `rest`, if it starts with them.
inline std::optional<uint32_t> take_hex(std::string_view& rest, size_t digits) {
  const auto value = rest.size() < digits ? std::nullopt : parse_integer<uint32_t>(rest.substr(0, digits), 16);
  if (value) rest.remove_prefix(digits);
  return value;
}

}  // namespace quern
