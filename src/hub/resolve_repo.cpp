#include <optional>

#include "base/error.h"
#include "convert/checkpoint_files.h"
#include "convert/convert.h"
#include "hub/cache.h"
#include "hub/cached_models.h"
#include "hub/choose.h"
#include "hub/model_name.h"
#include "hub/remote.h"
#include "hub/resolve.h"
#include "hub/settings.h"
#include "hub/shared_cache.h"

namespace quern::hub {
namespace {

namespace fs = std::filesystem;

struct ParsedRequest : ModelName {
  std::string token;
  bool offline = false;
  Names drafters;
  bool prefers_drafter = false;
};

ParsedRequest parse_request(const Request& request) {
  std::optional<ModelName> name = parse_model_name(request.repo);
  if (!name) fail("\"{}\" is not a model's name; write OWNER/REPO, OWNER/REPO:QUANT or its web address", request.repo);
  if (!request.file.empty()) name->file = request.file;
  return {std::move(*name), request.token, request.offline || hub_is_offline(), request.drafters,
          request.prefers_drafter};
}

// The files that QUANT chooses among. One that is named exactly may be of any kind.
Names choices(const ParsedRequest& wanted, const Names& paths) {
  for (const std::string& path : paths) {
    if (is_gguf(path) &&
        (path == wanted.file || (wanted.file.empty() && upper_case(without_extension(path)) == wanted.quant)))
      return {parts_of(path)[0]};
  }
  Names models = model_files(paths);
  for (const std::string& mark : wanted.drafters) {
    Names drafters = drafter_files(paths, {mark});
    if (models.empty() ? !drafters.empty() : wanted.prefers_drafter && find_model(drafters, wanted.quant))
      return drafters;
  }
  return models;
}

// The parts of the GGUF model that the user means; none if the repository has no such models.
Names wanted_parts(const ParsedRequest& wanted, const Names& paths) {
  const Names models = choices(wanted, paths);
  if (!wanted.file.empty() && !contains(paths, wanted.file)) {
    fail("{} has no file {}; its GGUF models are: {}", wanted.repo, wanted.file,
         models.empty() ? "none" : joined(models));
  }
  if (!wanted.file.empty() && !is_gguf(wanted.file)) fail("{} is not a GGUF file", wanted.file);
  if (wanted.file.empty() && models.empty()) return {};
  Names parts = parts_of(wanted.file.empty() ? choose_model(models, wanted.quant, wanted.repo) : wanted.file);
  for (const std::string& part : parts) {
    if (!contains(paths, part)) fail("{} lacks {}, a part of the model", wanted.repo, part);
  }
  return parts;
}

std::string type_to_convert_to(const ParsedRequest& wanted) {
  if (wanted.quant.empty()) return std::string(convert::kDefaultConversion);
  const quantize::Mix* mix = quantize::find_mix(wanted.quant);  // Q4_K and Q4_K_M are one file in the cache
  return mix != nullptr ? std::string(mix->name) : wanted.quant;
}

std::optional<fs::path> find_cached_model(const ParsedRequest& wanted, const CachedRepo& cache) {
  std::error_code absent;
  const std::string type = type_to_convert_to(wanted);
  if (wanted.file.empty() && stays_inside(type) && fs::exists(cache.converted(type), absent))
    return cache.converted(type);
  try {
    const Names parts = wanted_parts(wanted, paths_of(cache.listing()));
    if (!parts.empty() && cache.has_all(parts)) return cache.files() / parts[0];
    return std::nullopt;
  } catch (const Error&) {
    // The saved listing lacks the model, but the hub may have gained it since.
    return std::nullopt;
  }
}

bool has_checkpoint(const CachedRepo& cache) {
  const Names paths = paths_of(cache.listing());
  return convert::has_safetensors(paths) && cache.has_all(convert::description_files(paths)) &&
         cache.has_all(convert::weight_files(paths, cache.files()));
}

Names cached_paths(const CachedRepo& cache) {
  Names paths = paths_of(cache.listing());
  std::erase_if(paths, [&](const std::string& path) { return !cache.has(path); });
  return paths;
}

// Without the hub's listing, the choice is among the models that either cache holds.
std::optional<fs::path> find_offline(const ParsedRequest& wanted, const CachedRepo& cache) {
  const SharedRepo shared(wanted.repo);
  const Names own = cached_paths(cache);
  const Names others = shared.paths();
  const Names own_models = whole_files(choices(wanted, own), own);
  Names models = own_models;
  for (const std::string& model : whole_files(choices(wanted, others), others)) models.push_back(model);
  const std::optional<std::string> model =
      wanted.file.empty() ? find_model(models, wanted.quant) : parts_of(wanted.file)[0];
  if (model && contains(models, *model))
    return (contains(own_models, *model) ? cache.files() : shared.snapshot()) / *model;
  if (!wanted.file.empty() || has_checkpoint(cache) || !convert::has_safetensors(others)) return std::nullopt;
  return resolve_path(fmt::format("{}:{}", shared.snapshot().string(), wanted.quant));
}

void require_network(const ParsedRequest& wanted, const CachedRepo& cache) {
  if (!wanted.offline) return;
  const Names cached = whole_models(cached_paths(cache));
  fail("offline mode is on, and this model of {} is not in {}{}{}", wanted.repo, cache_folder().string(),
       cached.empty() ? "" : ", which holds ", joined(cached));
}

void download_missing(const ParsedRequest& wanted, const Remote& remote, const CachedRepo& cache, const Names& paths) {
  const SharedRepo shared(wanted.repo);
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

void download_checkpoint(const ParsedRequest& wanted, const Remote& remote, const Listing& fresh, CachedRepo& cache) {
  const Names paths = paths_of(fresh);
  if (!convert::has_safetensors(paths)) fail("{} has no safetensors checkpoint", wanted.repo);
  Names checkpoint = paths_of(cache.listing());
  std::erase_if(checkpoint, is_gguf);
  cache.update(fresh, checkpoint);
  // The small files come first, so that a model that cannot be converted costs no large download.
  download_missing(wanted, remote, cache, convert::description_files(paths));
  convert::check_convertible(cache.files());
  download_missing(wanted, remote, cache, convert::embedder_files(paths));
  download_missing(wanted, remote, cache, convert::processor_files(paths));
  download_missing(wanted, remote, cache, convert::weight_files(paths, cache.files()));
}

fs::path prepare_model(const ParsedRequest& wanted, CachedRepo& cache) {
  if (const auto model = find_cached_model(wanted, cache)) return *model;

  if (!wanted.file.empty() || !choices(wanted, paths_of(cache.listing())).empty() || !has_checkpoint(cache)) {
    require_network(wanted, cache);
    const Remote remote(wanted.repo, wanted.token);
    const Listing fresh = remote.list();
    if (const Names parts = wanted_parts(wanted, paths_of(fresh)); !parts.empty()) {
      cache.update(fresh, parts);
      download_missing(wanted, remote, cache, parts);
      return cache.files() / parts[0];
    }
    if (!convert::has_safetensors(paths_of(fresh))) {
      const bool drafts = !drafter_files(paths_of(fresh), {"mtp", "dflash", "eagle3"}).empty();
      fail("{} has neither a GGUF model nor safetensors{}", wanted.repo,
           drafts ? ", but a drafter; give it with -hfd" : "");
    }
    convert::conversion_type(type_to_convert_to(wanted));  // fails before the download, not after it
    download_checkpoint(wanted, remote, fresh, cache);
  }
  const quantize::Mix mix = convert::conversion_type(type_to_convert_to(wanted));
  fs::path output = cache.converted(mix.name);
  make_folder(output.parent_path());
  convert::convert_checkpoint(cache.files(), output, mix, fs::path(wanted.repo).filename().string());
  return output;
}

fs::path prepare_checkpoint(const ParsedRequest& wanted, CachedRepo& cache) {
  const Remote remote(wanted.repo, wanted.token);
  if (!has_checkpoint(cache)) download_checkpoint(wanted, remote, remote.list(), cache);
  return cache.files();
}

// A whole model with its MTP head may be named like that head alone, but is larger than the model without it.
Names smaller_drafters(const Listing& listing, const std::string& model, const Names& marks) {
  const auto bytes_of = [&](const std::string& file) {
    double bytes = 0;
    for (const std::string& part : parts_of(file)) bytes += listing.contains(part) ? listing.at(part).size : 0;
    return bytes;
  };
  const Names paths = paths_of(listing);
  Names drafters = whole_files(drafter_files(paths, marks), paths);
  std::erase_if(drafters, [&](const std::string& drafter) {
    return listing.contains(model) && bytes_of(drafter) >= bytes_of(model);
  });
  return drafters;
}

std::string name_in_repo(const fs::path& model, const CachedRepo& cache, const SharedRepo& shared) {
  for (const fs::path& folder : {cache.files(), shared.snapshot()}) {
    if (std::string inside = model.lexically_relative(folder).generic_string(); stays_inside(inside)) return inside;
  }
  return model.filename().string();
}

// A checkpoint that an earlier release downloaded lacks these small files.
void download_processor(const ParsedRequest& wanted, const CachedRepo& cache) {
  const Names settings = convert::processor_files(paths_of(cache.listing()));
  if (cache.has_all(settings)) return;
  if (wanted.offline) fail("offline mode is on, and {} is not in the cache", joined(settings));
  download_missing(wanted, Remote(wanted.repo, wanted.token), cache, settings);
}

std::optional<fs::path> converted_projector(const ParsedRequest& wanted, const CachedRepo& cache,
                                            const fs::path& model) {
  const quantize::Mix mix = convert::projector_type(convert::conversion_type(converted_type(model)));
  fs::path output = cache.converted(fmt::format("mmproj-{}", mix.name));
  std::error_code absent;
  if (fs::exists(output, absent)) return output;
  if (!has_checkpoint(cache) || !convert::has_projector(cache.files())) return std::nullopt;
  const FolderLock lock(cache.folder());
  download_processor(wanted, cache);
  if (!fs::exists(output, absent))
    convert::convert_projector(cache.files(), output, mix, fs::path(wanted.repo).filename().string());
  return output;
}

// After a failure, only weights are worth keeping.
fs::path under_lock(const ParsedRequest& wanted, fs::path (*prepare)(const ParsedRequest&, CachedRepo&)) {
  FolderLock lock(CachedRepo(wanted.repo).folder());
  CachedRepo cache(wanted.repo);
  try {
    return prepare(wanted, cache);
  } catch (const Error&) {
    if (!cache.has_weights()) lock.remove_folder();
    throw;
  }
}

}  // namespace

fs::path resolve_repo(const Request& request) {
  if (cached_conversions(request.repo.substr(0, request.repo.rfind(':')))) return resolve_path(request.repo);
  const ParsedRequest wanted = parse_request(request);
  const CachedRepo cache(wanted.repo);
  if (const auto model = find_cached_model(wanted, cache)) return *model;
  if (const auto model = wanted.offline ? find_offline(wanted, cache) : std::nullopt) return *model;
  if (!has_checkpoint(cache)) require_network(wanted, cache);
  return under_lock(wanted, prepare_model);
}

std::string find_drafter(const Request& request, const fs::path& model, std::string_view mark, bool may_ask) {
  const ParsedRequest wanted = parse_request(request);
  const CachedRepo cache(wanted.repo);
  const SharedRepo shared(wanted.repo);
  const Names marks = {std::string(mark)};
  const std::string name = name_in_repo(model, cache, shared);

  // One that is at hand spares a download, whatever its weight type.
  const auto among = [&](const Names& paths) {
    return nearest_companion(whole_files(drafter_files(paths, marks), paths), name);
  };
  const Names listed = smaller_drafters(cache.listing(), name, marks);
  std::optional<std::string> found = nearest_companion(whole_files(listed, cached_paths(cache)), name);
  if (!found) found = wanted.offline ? among(shared.paths()) : nearest_companion(listed, name);
  if (!found && may_ask && !wanted.offline) found = among(paths_of(Remote(wanted.repo, wanted.token).list()));
  return found.value_or("");
}

std::optional<fs::path> resolve_repo_projector(const Request& request, const fs::path& model) {
  const ParsedRequest wanted = parse_request(request);
  const CachedRepo cache(wanted.repo);
  const SharedRepo shared(wanted.repo);
  if (model == cache.converted(converted_type(model))) return converted_projector(wanted, cache, model);
  // As `find_offline` leaves it.
  if (model.parent_path().parent_path() == cache_folder() / "folders")
    return resolve_projector(shared.snapshot(), {}, model);

  // One that is at hand spares a download, whatever its weight type.
  const std::string name = name_in_repo(model, cache, shared);
  std::optional<std::string> file = nearest_companion(projector_files(cached_paths(cache)), name);
  if (!file)
    file = nearest_companion(projector_files(wanted.offline ? shared.paths() : paths_of(cache.listing())), name);
  if (!file) return std::nullopt;
  return resolve_repo({wanted.repo, *file, wanted.token, wanted.offline});
}

fs::path fetch_checkpoint(const Request& request) {
  const ParsedRequest wanted = parse_request(request);
  const CachedRepo cache(wanted.repo);
  if (has_checkpoint(cache)) {
    if (!wanted.offline && convert::has_projector(cache.files())) {
      const FolderLock lock(cache.folder());
      download_processor(wanted, cache);
    }
    return cache.files();
  }
  if (const SharedRepo shared(wanted.repo); wanted.offline && convert::has_safetensors(shared.paths()))
    return shared.snapshot();
  require_network(wanted, cache);
  return under_lock(wanted, prepare_checkpoint);
}

}  // namespace quern::hub
