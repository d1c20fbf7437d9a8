#include "hub/cached_models.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "hub/cache.h"
#include "hub/choose.h"
#include "hub/model_name.h"

namespace quern::hub {
namespace {

namespace fs = std::filesystem;

int64_t bytes_in(const fs::path& folder) {
  int64_t bytes = 0;
  for (const std::string& path : files_under(folder)) {
    std::error_code no_file;
    const uintmax_t size = fs::file_size(folder / path, no_file);
    bytes += no_file || fs::is_symlink(folder / path, no_file) ? 0 : size;
  }
  return bytes;
}

}  // namespace

// Names are only ever looked up here, so none can lead out of the cache.
std::map<std::string, fs::path> cached_folders() {
  std::map<std::string, fs::path> folders;
  for (const fs::path& owner : paths_in(cache_folder() / "models")) {
    for (const fs::path& repo : paths_in(owner)) folders[(owner.filename() / repo.filename()).generic_string()] = repo;
  }
  for (const fs::path& folder : paths_in(cache_folder() / "folders")) folders[folder.filename().string()] = folder;
  std::erase_if(folders, [](const auto& entry) { return bytes_in(entry.second) == 0; });
  return folders;
}

std::vector<CachedModel> cached_models() {
  std::vector<CachedModel> all;
  for (const auto& [name, folder] : cached_folders()) {
    CachedModel& entry = all.emplace_back(CachedModel{name, bytes_in(folder)});
    for (const std::string& model : whole_models(files_under(folder)))
      entry.models.push_back(fs::path(model).filename().string());
    entry.has_safetensors = std::ranges::count(paths_in(folder / "files"), ".safetensors", &fs::path::extension) > 0;
  }
  return all;
}

std::optional<fs::path> cached_conversions(const std::string& name) {
  for (const fs::path& folder : paths_in(cache_folder() / "folders")) {
    if (folder.filename() == name) return folder;
  }
  return std::nullopt;
}

int64_t remove_cached_model(const std::string& name) {
  const std::map<std::string, fs::path> folders = cached_folders();
  const size_t colon = folders.contains(name) ? std::string::npos : name.rfind(':');
  const ModelName model = parse_model_name(name).value_or(
      ModelName{.repo = name.substr(0, colon), .quant = colon == std::string::npos ? "" : name.substr(colon + 1)});
  const auto found = folders.find(model.repo);
  if (found == folders.end() || name.ends_with(':'))
    fail("{} holds no model named '{}'; 'quern list' shows what it has", cache_folder().string(), name);
  const fs::path& folder = found->second;

  FolderLock lock(folder);
  const int64_t before = bytes_in(folder);
  if (model.quant.empty() && model.file.empty()) {
    lock.remove_folder();
    return before;
  }
  const std::string which = model.file.empty() ? model.quant : model.file;
  const Names paths = files_under(folder);
  const Names models = whole_models(paths);
  // Drafters and projectors go with the last model that they could serve.
  Names files;
  if (models.size() == 1) std::ranges::copy(projector_files(paths), std::back_inserter(files = drafter_files(paths)));
  files.push_back(choose_model(models, which, found->first));
  for (const std::string& file : files) {
    for (const std::string& part : parts_of(file)) {
      std::error_code error;
      fs::remove(folder / part, error);
      if (error) fail("cannot remove {}: {}", (folder / part).string(), error.message());
    }
  }
  if (model.repo.find('/') != std::string::npos && !CachedRepo(model.repo).has_weights()) lock.remove_folder();
  return before - bytes_in(folder);
}

}  // namespace quern::hub
