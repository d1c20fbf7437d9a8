#include "text/json_size.h"

#include <vector>

namespace quern {

JsonSize measure_json(std::string_view text, int max_depth) {
  std::vector<int> members;  // so far, of each open array and object
  JsonSize size;
  for (size_t at = 0; at < text.size() && !size.too_deep; ++at) {
    const char letter = text[at];
    if (letter == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
    } else if (letter == '[' || letter == '{') {
      members.push_back(0);
      ++size.values;
      size.too_deep = std::ssize(members) > max_depth;
    } else if (members.empty()) {
      continue;
    } else if (letter == ']' || letter == '}') {
      members.pop_back();
    } else if (letter == ',') {
      ++size.values;
    } else if (letter == ':') {
      size.key_comparisons += members.back()++;
    }
  }
  return size;
}

}  // namespace quern
