#include "hub/holdings.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "hub/cache.h"
#include "hub/choose.h"

namespace quern::hub {
namespace {

namespace fs = std::filesystem;

// Another process may be changing the cache, so files that vanish are passed over.
template <class Iterator = fs::directory_iterator>
std::vector<fs::path> paths_in(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code gone;
  for (Iterator entry(folder, gone); !gone && entry != Iterator(); entry.increment(gone))
    paths.push_back(entry->path());
  std::ranges::sort(paths);
  return paths;
}

int64_t bytes_in(const fs::path& folder) {
  int64_t bytes = 0;
  for (const fs::path& path : paths_in<fs::recursive_directory_iterator>(folder)) {
    std::error_code no_file;
    const uintmax_t size = fs::file_size(path, no_file);
    bytes += no_file ? 0 : size;
  }
  return bytes;
}

// As paths from `folder`.
Names models_in(const fs::path& folder) {
  Names paths;
  for (const fs::path& path : paths_in<fs::recursive_directory_iterator>(folder))
    paths.push_back(path.lexically_relative(folder).string());
  Names models = model_files(paths);
  std::erase_if(models, [&](const std::string& model) {
    return !std::ranges::all_of(parts_of(model), [&](const std::string& part) { return contains(paths, part); });
  });
  return models;
}

// Names are only ever looked up here, so none can lead out of the cache.
std::map<std::string, fs::path> held_folders() {
  std::map<std::string, fs::path> folders;
  for (const fs::path& owner : paths_in(cache_folder() / "models")) {
    for (const fs::path& repo : paths_in(owner)) folders[(owner.filename() / repo.filename()).string()] = repo;
  }
  for (const fs::path& folder : paths_in(cache_folder() / "folders")) folders[folder.filename().string()] = folder;
  std::erase_if(folders, [](const auto& entry) { return bytes_in(entry.second) == 0; });
  return folders;
}

}  // namespace

std::vector<Holding> holdings() {
  std::vector<Holding> all;
  for (const auto& [name, folder] : held_folders()) {
    Holding& holding = all.emplace_back(Holding{name, bytes_in(folder)});
    for (const std::string& model : models_in(folder)) holding.models.push_back(fs::path(model).filename().string());
  }
  return all;
}

int64_t remove_holding(const std::string& name) {
  const std::map<std::string, fs::path> folders = held_folders();
  const size_t colon = folders.contains(name) ? std::string::npos : name.rfind(':');
  const auto found = folders.find(name.substr(0, colon));
  if (found == folders.end() || colon + 1 == name.size())
    fail("{} holds no model named '{}'; 'quern list' shows what it has", cache_folder().string(), name);
  const fs::path& folder = found->second;

  // The lock's own file stays, since another process may be waiting on it.
  const FolderLock lock(folder);
  std::vector<fs::path> doomed;
  if (colon == std::string::npos) {
    doomed = paths_in(folder);
    std::erase(doomed, folder / "lock");
  } else {
    for (const std::string& part : parts_of(choose_model(models_in(folder), name.substr(colon + 1), found->first)))
      doomed.push_back(folder / part);
  }
  const int64_t before = bytes_in(folder);
  for (const fs::path& path : doomed) {
    std::error_code error;
    fs::remove_all(path, error);
    if (error) fail("cannot remove {}: {}", path.string(), error.message());
  }
  return before - bytes_in(folder);
}

}  // namespace quern::hub
