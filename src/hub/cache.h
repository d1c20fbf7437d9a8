//   models/OWNER/REPO/
//     listing               the hash, size and path of each of the repository's files
//     files/PATH            whole downloads that matched their hashes, or links to such files in the shared cache
//     partial/HASH          downloads in progress
//     converted/TYPE.gguf   made from the safetensors in files/, as is mmproj-TYPE.gguf
//   folders/NAME-ID/STATE-TYPE.gguf   made from a local folder, as is STATE-mmproj-SETTINGS-TYPE.gguf
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "base/os/writable_file.h"
#include "hub/listing.h"

namespace quern::hub {

// $QUERN_CACHE, or else quern in the user's cache folder.
std::filesystem::path cache_folder();

// The TYPE in the name of a converted file.
std::string converted_type(const std::filesystem::path& file);

void make_folder(const std::filesystem::path& folder);

// What is in a folder, sorted. What another process removes meanwhile is passed over.
std::vector<std::filesystem::path> paths_in(const std::filesystem::path& folder);
// The same for the files at any depth, as paths from `folder`.
Names files_under(const std::filesystem::path& folder);

// Makes a folder of the cache and keeps other writers out of it. The lock ends with the process, however that ends.
// Readers need none, since every file appears whole.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);

  // Removes the folder with all that is in it, and its parent if that is then empty.
  void remove_folder();

 private:
  std::filesystem::path folder_;
  std::optional<WritableFile> file_;
};

// What the cache holds of one repository. Each file in it matches its line in the listing.
class CachedRepo {
 public:
  explicit CachedRepo(const std::string& repo);

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path files() const { return folder_ / "files"; }
  std::filesystem::path partial(const RemoteFile& file) const { return folder_ / "partial" / file.hash; }
  std::filesystem::path converted(std::string_view type) const;

  // Empty until the repository has been listed once.
  const Listing& listing() const { return listing_; }
  bool has(const std::string& path) const;
  bool has_all(const Names& paths) const;

  // Whether it holds weights, or a part of some, and not just files that describe them.
  bool has_weights() const;

  // Takes on the hub's present listing. Outdated files among `wanted` are removed, so that no model mixes two
  // revisions; other downloads stay usable as they are. Needs the lock.
  void update(Listing fresh, const Names& wanted);

 private:
  std::filesystem::path folder_;
  Listing listing_;
};

}  // namespace quern::hub
