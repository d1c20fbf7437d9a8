#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "base/strings.h"

namespace quern::hub {

struct RemoteFile {
  int64_t size = 0;
  std::string hash;  // SHA-256 of a large file; Git's SHA-1 of a small one

  bool has_git_hash() const { return hash.size() == 40; }
  bool valid() const {
    return size >= 0 && (has_git_hash() || hash.size() == 64) &&
           hash.find_first_not_of("0123456789abcdef") == std::string::npos;
  }
  bool operator==(const RemoteFile&) const = default;
};

// A repository's files by path. Paths and hashes are safe to use as local file names.
using Listing = std::map<std::string, RemoteFile>;

inline Names paths_of(const Listing& listing) {
  Names paths;
  for (const auto& [path, file] : listing) paths.push_back(path);
  return paths;
}

}  // namespace quern::hub
