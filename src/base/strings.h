#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace quern {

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

}  // namespace quern
