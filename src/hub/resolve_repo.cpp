#include <optional>

#include "base/error.h"
#include "convert/checkpoint_files.h"
#include "convert/convert.h"
#include "hub/cache.h"
#include "hub/choose.h"
#include "hub/holdings.h"
#include "hub/model_name.h"
#include "hub/remote.h"
#include "hub/resolve.h"
#include "hub/settings.h"
#include "hub/shared_cache.h"

namespace quern::hub {
namespace {

namespace fs = std::filesystem;

struct Wish : ModelName {
  std::string token;
  bool offline = false;
};

Wish read_wish(const Request& request) {
  std::optional<ModelName> name = parse_model_name(request.repo);
  if (!name) fail("\"{}\" is not a model's name; write OWNER/REPO, OWNER/REPO:QUANT or its web address", request.repo);
  if (!request.file.empty()) name->file = request.file;
  return {std::move(*name), request.token, request.offline || hub_is_offline()};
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

Names held_paths(const CachedRepo& cache) {
  Names paths = paths_of(cache.listing());
  std::erase_if(paths, [&](const std::string& path) { return !cache.has(path); });
  return paths;
}

// Without the hub's listing, the choice is among the models that either cache holds.
std::optional<fs::path> find_offline(const Wish& wish, const CachedRepo& cache) {
  const SharedRepo shared(wish.repo);
  const Names own = held_paths(cache);
  const Names others = shared.paths();
  Names models = whole_models(own);
  for (const std::string& model : whole_models(others)) models.push_back(model);
  const std::optional<std::string> model = wish.file.empty() ? find_model(models, wish.quant) : parts_of(wish.file)[0];
  if (model && contains(models, *model))
    return (contains(whole_models(own), *model) ? cache.files() : shared.snapshot()) / *model;
  if (!wish.file.empty() || has_checkpoint(cache) || !has_safetensors(others)) return std::nullopt;
  return resolve_path(fmt::format("{}:{}", shared.snapshot().string(), wish.quant));
}

void require_network(const Wish& wish, const CachedRepo& cache) {
  if (!wish.offline) return;
  const Names held = whole_models(held_paths(cache));
  fail("offline mode is on, and this model of {} is not in {}{}{}", wish.repo, cache_folder().string(),
       held.empty() ? "" : ", which holds ", joined(held));
}

void download_missing(const Wish& wish, const Remote& remote, const CachedRepo& cache, const Names& paths) {
  const SharedRepo shared(wish.repo);
  for (const std::string& path : paths) {
    if (cache.has(path)) continue;
    const RemoteFile& file = cache.listing().at(path);
    make_folder((cache.files() / path).parent_path());
    std::error_code no_link;
    if (const auto copy = shared.find(path, file)) fs::create_symlink(*copy, cache.files() / path, no_link);
    if (cache.has(path)) continue;
    make_folder(cache.partial(file).parent_path());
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
  download_missing(wish, remote, cache, description_files(paths));
  check_convertible(cache.files());
  download_missing(wish, remote, cache, weight_files(paths, cache.files()));
}

fs::path prepare_model(const Wish& wish, CachedRepo& cache) {
  if (const auto model = find_cached_model(wish, cache)) return *model;

  if (!wish.file.empty() || !model_files(paths_of(cache.listing())).empty() || !has_checkpoint(cache)) {
    require_network(wish, cache);
    const Remote remote(wish.repo, wish.token);
    const Listing fresh = remote.list();
    if (const Names parts = wanted_parts(wish, paths_of(fresh)); !parts.empty()) {
      cache.update(fresh, parts);
      download_missing(wish, remote, cache, parts);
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

fs::path prepare_checkpoint(const Wish& wish, CachedRepo& cache) {
  const Remote remote(wish.repo, wish.token);
  if (!has_checkpoint(cache)) download_checkpoint(wish, remote, remote.list(), cache);
  return cache.files();
}

// After a failure, only weights are worth keeping.
fs::path under_lock(const Wish& wish, fs::path (*prepare)(const Wish&, CachedRepo&)) {
  const FolderLock lock(CachedRepo(wish.repo).folder());
  CachedRepo cache(wish.repo);
  try {
    return prepare(wish, cache);
  } catch (const Error&) {
    if (!cache.has_weights()) lock.remove_folder();
    throw;
  }
}

}  // namespace

fs::path resolve_repo(const Request& request) {
  if (held_conversions(request.repo.substr(0, request.repo.rfind(':')))) return resolve_path(request.repo);
  const Wish wish = read_wish(request);
  const CachedRepo cache(wish.repo);
  if (const auto model = find_cached_model(wish, cache)) return *model;
  if (const auto model = wish.offline ? find_offline(wish, cache) : std::nullopt) return *model;
  if (!has_checkpoint(cache)) require_network(wish, cache);
  return under_lock(wish, prepare_model);
}

fs::path fetch_checkpoint(const Request& request) {
  const Wish wish = read_wish(request);
  const CachedRepo cache(wish.repo);
  if (has_checkpoint(cache)) return cache.files();
  if (const SharedRepo shared(wish.repo); wish.offline && has_safetensors(shared.paths())) return shared.snapshot();
  require_network(wish, cache);
  return under_lock(wish, prepare_checkpoint);
}

}  // namespace quern::hub
