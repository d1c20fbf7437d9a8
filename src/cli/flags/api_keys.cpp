#include "cli/flags/api_keys.h"

#include "base/error.h"
#include "cli/flags/values.h"
#include "text/text_file.h"

namespace quern::cli {

void add_listed_keys(std::vector<std::string>& keys, const std::string& list) {
  const std::vector<std::string> listed = to_words(list);
  if (listed.empty()) fail("no key was given");
  keys.insert(keys.end(), listed.begin(), listed.end());
}

void add_keys_of_file(std::vector<std::string>& keys, const std::string& path) {
  const size_t before = keys.size();
  int number = 0;
  for (const std::string& line : split(read_text_file(path), '\n')) {
    ++number;
    std::string key = trimmed(line);
    if (key.empty() || key.starts_with('#')) continue;
    // Either reading could be wrong, and one of them would leave a shorter key than was meant.
    if (key.find(" #") != std::string::npos || key.find("\t#") != std::string::npos)
      fail("{}, line {}: a comment must have a line of its own", path, number);
    keys.push_back(std::move(key));
  }
  if (keys.size() == before) fail("no key was given in {}", path);
}

}  // namespace quern::cli
