#include "hub/shared_cache.h"

#include <fstream>

#include "base/error.h"
#include "base/progress.h"
#include "hub/digest.h"
#include "hub/settings.h"

namespace quern::hub {
namespace {

namespace fs = std::filesystem;

bool matches(const fs::path& copy, const std::string& path, const RemoteFile& file) {
  std::error_code absent;
  if (fs::file_size(copy, absent) != static_cast<uint64_t>(file.size)) return false;
  Progress progress(fmt::format("Checking {} in the Hugging Face cache", path), file.size);
  Digest digest = Digest::of(file);
  digest.add_file(copy, [&](int64_t done) { progress.update(done); });
  return digest.finish() == file.hash;
}

}  // namespace

SharedRepo::SharedRepo(const std::string& repo) {
  const fs::path cache = shared_cache_folder();
  if (cache.empty()) return;
  const size_t slash = repo.find('/');
  folder_ = fs::absolute(cache) / fmt::format("models--{}--{}", repo.substr(0, slash), repo.substr(slash + 1));
  std::string commit;
  if (std::ifstream(folder_ / "refs/main") >> commit && stays_inside(commit))
    snapshot_ = folder_ / "snapshots" / commit;
}

std::optional<fs::path> SharedRepo::find(const std::string& path, const RemoteFile& file) const {
  if (folder_.empty()) return std::nullopt;
  fs::path copy = folder_ / "blobs" / file.hash;
  std::error_code absent;
  if (!snapshot_.empty() && !fs::exists(copy, absent)) copy = snapshot_ / path;
  if (!matches(copy, path, file)) return std::nullopt;
  return copy;
}

}  // namespace quern::hub
