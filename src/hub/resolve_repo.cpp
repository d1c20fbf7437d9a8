#include <optional>

#include "base/error.h"
#include "hub/cache.h"
#include "hub/choose.h"
#include "hub/import/checkpoint_files.h"
#include "hub/import/convert.h"
#include "hub/remote.h"
#include "hub/resolve.h"

namespace quern::hub {
namespace {

namespace fs = std::filesystem;

struct Wish {
  std::string repo;
  std::string quant;
  std::string file;
  bool offline = false;
};

Wish read_wish(const Request& request) {
  const size_t colon = request.repo.find(':');
  Wish wish = {.repo = request.repo.substr(0, colon),
               .quant = colon == std::string::npos ? "" : upper_case(request.repo.substr(colon + 1)),
               .file = request.file};
  const std::string_view allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._/";
  if (std::ranges::count(wish.repo, '/') != 1 || !stays_inside(wish.repo) ||
      upper_case(wish.repo).find_first_not_of(allowed) != std::string::npos) {
    fail("\"{}\" is not a model's name; write OWNER/REPO or OWNER/REPO:QUANT", request.repo);
  }
  if (wish.quant == "LATEST") wish.quant.clear();  // llama.cpp's word for the default
  wish.offline = request.offline || contains({"1", "ON", "YES", "TRUE"}, upper_case(environment("HF_HUB_OFFLINE")));
  return wish;
}

// The parts of the GGUF model that the user means; none if the repository has no such models.
Names wanted_parts(const Wish& wish, const Names& paths) {
  const Names models = model_files(paths);
  if (!wish.file.empty() && !contains(paths, wish.file)) {
    fail("{} has no file {}; its GGUF models are: {}", wish.repo, wish.file, models.empty() ? "none" : joined(models));
  }
  if (!wish.file.empty() && !is_gguf(wish.file)) fail("{} is not a GGUF file", wish.file);
  if (wish.file.empty() && models.empty()) return {};
  Names parts = parts_of(wish.file.empty() ? choose_model(models, wish.quant, wish.repo) : wish.file);
  for (const std::string& part : parts) {
    if (!contains(paths, part)) fail("{} lacks {}, a part of the model", wish.repo, part);
  }
  return parts;
}

std::string type_to_convert_to(const Wish& wish) {
  if (wish.quant.empty()) return std::string(kDefaultConversion);
  const Mix* mix = find_mix(wish.quant);  // Q4_K and Q4_K_M are one file in the cache
  return mix != nullptr ? std::string(mix->name) : wish.quant;
}

std::optional<fs::path> find_cached_model(const Wish& wish, const CachedRepo& cache) {
  std::error_code absent;
  const std::string type = type_to_convert_to(wish);
  if (wish.file.empty() && stays_inside(type) && fs::exists(cache.converted(type), absent))
    return cache.converted(type);
  try {
    const Names parts = wanted_parts(wish, paths_of(cache.listing()));
    if (!parts.empty() && cache.has_all(parts)) return cache.files() / parts[0];
    return std::nullopt;
  } catch (const Error&) {
    // The saved listing lacks the model, but the hub may have gained it since.
    return std::nullopt;
  }
}

bool has_checkpoint(const CachedRepo& cache) {
  const Names paths = paths_of(cache.listing());
  return has_safetensors(paths) && cache.has_all(description_files(paths)) &&
         cache.has_all(weight_files(paths, cache.files()));
}

void require_network(const Wish& wish, const CachedRepo& cache) {
  if (!wish.offline) return;
  Names held;
  for (const std::string& model : model_files(paths_of(cache.listing()))) {
    if (cache.has_all(parts_of(model))) held.push_back(model);
  }
  fail("offline mode is on, and this model of {} is not in {}{}{}", wish.repo, cache_folder().string(),
       held.empty() ? "" : ", which holds ", joined(held));
}

void download_missing(const Remote& remote, const CachedRepo& cache, const Names& paths) {
  for (const std::string& path : paths) {
    if (cache.has(path)) continue;
    const RemoteFile& file = cache.listing().at(path);
    make_folder(cache.partial(file).parent_path());
    make_folder((cache.files() / path).parent_path());
    remote.download(path, file, cache.partial(file), cache.files() / path);
  }
}

void download_checkpoint(const Wish& wish, const Remote& remote, const Listing& fresh, CachedRepo& cache) {
  const Names paths = paths_of(fresh);
  if (!has_safetensors(paths)) fail("{} has no safetensors checkpoint", wish.repo);
  Names checkpoint = paths_of(cache.listing());
  std::erase_if(checkpoint, is_gguf);
  cache.update(fresh, checkpoint);
  // The small files come first, so that a model that cannot be converted costs no large download.
  download_missing(remote, cache, description_files(paths));
  check_convertible(cache.files());
  download_missing(remote, cache, weight_files(paths, cache.files()));
}

}  // namespace

fs::path resolve_repo(const Request& request) {
  const Wish wish = read_wish(request);
  CachedRepo cache(wish.repo);
  if (const auto model = find_cached_model(wish, cache)) return *model;
  if (cache.listing().empty()) require_network(wish, cache);
  const FolderLock lock(cache.folder());
  cache = CachedRepo(wish.repo);
  if (const auto model = find_cached_model(wish, cache)) return *model;

  if (!wish.file.empty() || !model_files(paths_of(cache.listing())).empty() || !has_checkpoint(cache)) {
    require_network(wish, cache);
    const Remote remote(wish.repo, request.token);
    const Listing fresh = remote.list();
    if (const Names parts = wanted_parts(wish, paths_of(fresh)); !parts.empty()) {
      cache.update(fresh, parts);
      download_missing(remote, cache, parts);
      return cache.files() / parts[0];
    }
    if (!has_safetensors(paths_of(fresh))) fail("{} has neither a GGUF model nor safetensors", wish.repo);
    conversion_type(type_to_convert_to(wish));  // fails before the download, not after it
    download_checkpoint(wish, remote, fresh, cache);
  }
  const Mix mix = conversion_type(type_to_convert_to(wish));
  fs::path output = cache.converted(mix.name);
  make_folder(output.parent_path());
  convert_checkpoint(cache.files(), output, mix, fs::path(wish.repo).filename().string());
  return output;
}

fs::path fetch_checkpoint(const Request& request) {
  const Wish wish = read_wish(request);
  CachedRepo cache(wish.repo);
  if (has_checkpoint(cache)) return cache.files();
  require_network(wish, cache);
  const FolderLock lock(cache.folder());
  cache = CachedRepo(wish.repo);
  const Remote remote(wish.repo, request.token);
  if (!has_checkpoint(cache)) download_checkpoint(wish, remote, remote.list(), cache);
  return cache.files();
}

}  // namespace quern::hub
