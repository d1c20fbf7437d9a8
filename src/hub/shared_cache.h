// The cache of Hugging Face's own client, which llama.cpp fills too. Quern only reads it.
//
//   models--OWNER--REPO/
//     blobs/HASH
//     refs/main               holds COMMIT
//     snapshots/COMMIT/PATH   a link to a blob, or the file itself
#pragma once

#include <filesystem>
#include <optional>

#include "hub/cache.h"

namespace quern::hub {

class SharedRepo {
 public:
  explicit SharedRepo(const std::string& repo);

  // The files of the main branch that are there, as paths from `snapshot`.
  Names paths() const { return files_under(snapshot_); }
  const std::filesystem::path& snapshot() const { return snapshot_; }

  // A copy of the file that has been read and found to match its hash.
  std::optional<std::filesystem::path> find(const std::string& path, const RemoteFile& file) const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path snapshot_;  // empty if there is none
};

}  // namespace quern::hub
