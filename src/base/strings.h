// Small string helpers that the hub's files share.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

namespace quern::hub {

using Names = std::vector<std::string>;

inline bool contains(const Names& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

// "a, b, c"
inline std::string joined(const Names& names) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : ", ") + name;
  return text;
}

inline std::string upper_case(std::string_view text) {
  std::string upper(text);
  for (char& c : upper) c = c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c;
  return upper;
}

// Empty if the variable is not set.
inline std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Whether `path`, joined to a folder, names a file inside that folder and is safe to print.
inline bool stays_inside(std::string_view path) {
  if (std::ranges::any_of(path, [](unsigned char c) { return c < ' ' || c == 0x7F || c == '\\'; })) return false;
  const std::string fenced = "/" + std::string(path) + "/";
  return std::ranges::none_of(std::initializer_list<std::string_view>{"//", "/./", "/../"},
                              [&](std::string_view step) { return fenced.find(step) != std::string::npos; });
}

}  // namespace quern::hub
