#include "engine/cache_folder.h"

#include <algorithm>
#include <map>

namespace quern {
namespace {

namespace fs = std::filesystem;

// Leaves room for the rest of the name, and for that of a temporary file.
constexpr size_t kMaxNameLength = 180;

}  // namespace

CacheFolder::CacheFolder(Engine& engine, fs::path folder, std::string name, int64_t max_bytes)
    : engine_(engine), folder_(std::move(folder)), name_(std::move(name)), max_bytes_(max_bytes) {
  std::error_code error;
  fs::create_directories(folder_, error);
  if (error) fail("cannot make the cache's folder {}: {}", folder_.string(), error.message());
}

std::string CacheFolder::name_with_fingerprint() const {
  return fmt::format("{}-{:016x}-", name_.substr(0, kMaxNameLength), engine_.cache_file().fingerprint());
}

fs::path CacheFolder::own_path() const {
  return folder_ / fmt::format("{}{:016x}.cache", name_with_fingerprint(), engine_.cache_file().stamp());
}

std::vector<fs::path> CacheFolder::saved_caches() const {
  std::multimap<fs::file_time_type, fs::path, std::greater<>> by_time;
  std::error_code gone;  // another server may be tidying the folder too
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
    if (entry.path().extension() == ".cache" && entry.is_regular_file(gone) && is_cache_file(entry.path()))
      by_time.emplace(entry.last_write_time(gone), entry.path());
  }
  std::vector<fs::path> paths;
  paths.reserve(by_time.size());
  for (const auto& [time, path] : by_time) paths.push_back(path);
  return paths;
}

void CacheFolder::load() {
  const fs::path own = own_path();
  const fs::path version_1 = folder_ / (name_ + ".cache");
  const std::string alike = name_with_fingerprint();
  std::vector<fs::path> candidates;
  std::string trouble;
  std::error_code ignored;
  if (fs::exists(own)) candidates.push_back(own);
  for (const fs::path& path : saved_caches()) {
    const std::string name = path.filename().string();
    // Version 1 let everyone read.
    if (path == version_1) fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write, ignored);
    // One with another stamp may come from a copy of this model.
    if (path == version_1 || name.starts_with(alike)) {
      if (path != own) candidates.push_back(path);
    } else if (name.starts_with(name_ + "-") && trouble.empty()) {
      trouble = fmt::format("{} was saved with another model or other settings", path.string());
    }
  }
  for (const fs::path& path : candidates) {
    try {
      engine_.load_cache(path);
    } catch (const Error& error) {
      if (path == candidates[0]) trouble = error.what();
      continue;
    }
    loaded_ = path;
    uses_at_load_ = engine_.cache().uses();
    fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
    return;
  }
  if (!trouble.empty()) throw Error(trouble);
}

void CacheFolder::save() {
  const fs::path own = own_path();
  // An engine with less room holds only a part of what it loaded, which must not replace the whole for nothing.
  if (engine_.cache().uses() == uses_at_load_ || engine_.cache().size() == 0) return;
  engine_.save_cache(own);
  std::error_code ignored;
  if (!loaded_.empty() && loaded_ != own) fs::remove(loaded_, ignored);
  auto bytes = static_cast<int64_t>(fs::file_size(own));
  for (const fs::path& path : saved_caches()) {
    std::error_code gone;
    const auto size = static_cast<int64_t>(fs::file_size(path, gone));
    if (path == own || gone) continue;
    bytes += size;
    if (bytes > max_bytes_) fs::remove(path, ignored);
  }
}

}  // namespace quern
