#include "hub/cache.h"

#include <fstream>

#include "base/error.h"
#include "base/os/atomic_file.h"
#include "base/os/process.h"
#include "base/os/user_folders.h"
#include "hub/choose.h"

namespace quern::hub {

namespace fs = std::filesystem;

fs::path cache_folder() {
  if (const fs::path own = environment_value("QUERN_CACHE"); !own.empty()) return own;
  if (const fs::path shared = user_cache_folder(); !shared.empty()) return shared / "quern";
  fail("there is nowhere to keep models: set QUERN_CACHE or {}", kHomeVariable);
}

std::string converted_type(const fs::path& file) {
  const std::string stem = file.stem().string();
  return stem.substr(stem.rfind('-') + 1);
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail("cannot make {}: {}; QUERN_CACHE can name another folder", folder.string(), error.message());
}

std::vector<fs::path> paths_in(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code gone;
  for (fs::directory_iterator entry(folder, gone); !gone && entry != end(entry); entry.increment(gone))
    paths.push_back(entry->path());
  std::ranges::sort(paths);
  return paths;
}

Names files_under(const fs::path& folder) {
  Names paths;
  std::error_code gone;
  for (fs::recursive_directory_iterator entry(folder, gone); !gone && entry != end(entry); entry.increment(gone)) {
    if (std::error_code broken; entry->is_regular_file(broken))
      paths.push_back(entry->path().lexically_relative(folder).generic_string());
  }
  std::ranges::sort(paths);
  return paths;
}

FolderLock::FolderLock(const fs::path& folder) : folder_(folder) {
  reserve_standard_streams();  // a program that uses the library may have closed them
  // The last holder may have removed the folder, and a lock on an unlinked file keeps nobody out.
  do {
    make_folder(folder);
    try {
      file_.emplace(folder / "lock");
    } catch (const Error& error) {
      fail("{}; QUERN_CACHE can name another folder", error.what());
    }
    if (!file_->try_lock()) {
      std::fputs("Waiting for another process that is preparing this model\n", stderr);
      file_->lock();
    }
  } while (file_->is_unlinked());
}

void FolderLock::remove_folder() {
  // The lock's file goes last, since from then on another process may start afresh here.
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder_, error)) {
    if (entry.path().filename() != "lock") fs::remove_all(entry.path(), error);
    if (error) fail("cannot remove {}: {}", entry.path().string(), error.message());
  }
  fs::remove(folder_ / "lock", error);
  file_.reset();  // until then, Windows keeps its name in the folder
  for (const fs::path& path : {folder_, folder_.parent_path()}) fs::remove(path, error);
}

CachedRepo::CachedRepo(const std::string& repo) : folder_(cache_folder() / "models" / repo) {
  std::ifstream lines(folder_ / "listing");
  RemoteFile file;
  for (std::string path; std::getline((lines >> file.hash >> file.size).ignore(), path);) {
    if (file.valid() && stays_inside(path)) listing_[path] = file;
  }
}

fs::path CachedRepo::converted(std::string_view type) const {
  return folder_ / "converted" / fmt::format("{}.gguf", type);
}

bool CachedRepo::has(const std::string& path) const {
  const auto listed = listing_.find(path);
  std::error_code absent;
  return listed != listing_.end() &&
         fs::file_size(files() / path, absent) == static_cast<uint64_t>(listed->second.size);
}

bool CachedRepo::has_all(const Names& paths) const {
  return std::ranges::all_of(paths, [&](const std::string& path) { return has(path); });
}

bool CachedRepo::has_weights() const {
  return std::ranges::any_of(files_under(folder_), [](const std::string& path) {
    return is_gguf(path) || path.ends_with(".safetensors") || path.starts_with("partial/");
  });
}

void CachedRepo::update(Listing fresh, const Names& wanted) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder_ / "partial", ignored)) {
    if (std::ranges::none_of(fresh, [&](const auto& listed) { return partial(listed.second) == entry.path(); })) {
      fs::remove(entry.path(), ignored);
    }
  }

  Names outdated;
  for (const auto& [path, file] : listing_) {
    if (has(path) && !contains(wanted, path)) fresh[path] = file;
    if (!fresh.contains(path)) outdated.push_back(path);
  }
  for (const auto& [path, file] : fresh) {
    if (!has(path) || listing_.at(path) != file) outdated.push_back(path);
  }
  for (const std::string& path : outdated) fs::remove(files() / path, ignored);

  AtomicFile saved(folder_ / "listing");
  for (const auto& [path, file] : fresh) {
    const std::string line = fmt::format("{} {} {}\n", file.hash, file.size, path);
    saved.write(line.data(), line.size());
  }
  saved.commit();
  listing_ = std::move(fresh);
}

}  // namespace quern::hub
