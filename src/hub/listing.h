#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "base/strings.h"

#include "base/os/system.h"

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

// Whether `path`, joined to a folder, names a file inside that folder and is safe to print.
inline bool stays_inside(std::string_view path) {
  if (std::ranges::any_of(path, [](unsigned char c) { return c < ' ' || c == 0x7F || c == '\\'; })) return false;
  const std::string fenced = "/" + std::string(path) + "/";
  const auto has = [&](std::string_view part) { return fenced.find(part) != std::string::npos; };
  // A colon would name a drive or a stream, and Windows drops dots and spaces from the end of a name.
  if (kSystem == System::kWindows && (has(":") || has("./") || has(" /"))) return false;
  return !has("//") && !has("/./") && !has("/../");
}

// A repository's files by path. Paths and hashes are safe to use as local file names.
using Listing = std::map<std::string, RemoteFile>;

inline Names paths_of(const Listing& listing) {
  Names paths;
  for (const auto& [path, file] : listing) paths.push_back(path);
  return paths;
}

}  // namespace quern::hub
