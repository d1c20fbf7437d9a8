// Reads the server's API keys. White space around a key is dropped. Giving none is an error, since an unset shell
// variable must not leave the server open.
#pragma once

#include <string>
#include <vector>

namespace quern::cli {

void add_listed_keys(std::vector<std::string>& keys, const std::string& list);
// One on each line, but for blank lines and those that start with #.
void add_keys_of_file(std::vector<std::string>& keys, const std::string& path);

}  // namespace quern::cli
