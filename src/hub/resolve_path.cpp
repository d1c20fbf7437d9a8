#include "base/error.h"
#include "convert/checkpoint_files.h"
#include "convert/convert.h"
#include "hub/cache.h"
#include "hub/cached_models.h"
#include "hub/choose.h"
#include "hub/digest.h"
#include "hub/model_name.h"
#include "hub/resolve.h"

namespace quern::hub {
namespace {

namespace fs = std::filesystem;

std::string short_hash(std::string_view text) {
  Digest digest(Digest::Kind::kSha256);
  digest.add(text);
  return digest.finish().substr(0, 12);
}

// Changes when any of the files does. Hashing the weights themselves would slow every start.
std::string state_of(const fs::path& folder, std::initializer_list<Names> groups) {
  std::string state;
  for (const Names& group : groups) {
    for (const std::string& name : group) {
      const auto changed = static_cast<int64_t>(fs::last_write_time(folder / name).time_since_epoch().count());
      state += fmt::format("{} {} {}\n", name, fs::file_size(folder / name), changed);
    }
  }
  return short_hash(state);
}

// `part` goes between the state and the type in the file's name.
fs::path convert_into_cache(const fs::path& folder, const quantize::Mix& mix, std::string_view part,
                            decltype(convert::convert_checkpoint) write) {
  const Names files = convert::files_in(folder);
  const fs::path whole = fs::canonical(folder);
  const std::string name = whole.filename().string();
  const fs::path home = cache_folder() / "folders" / fmt::format("{}-{}", name, short_hash(whole.string()));
  const std::string state = state_of(folder, {convert::description_files(files), convert::embedder_files(files),
                                              convert::weight_files(files, folder)});
  fs::path output = home / fmt::format("{}-{}{}.gguf", state, part, mix.name);
  std::error_code ignored;
  if (fs::exists(output, ignored)) return output;
  FolderLock lock(home);
  if (fs::exists(output, ignored)) return output;
  for (const std::string& older : convert::files_in(home)) {
    if (is_gguf(older) && !older.starts_with(state)) fs::remove(home / older, ignored);
  }
  try {
    write(folder, output, mix, name);
  } catch (const Error&) {
    if (std::ranges::none_of(convert::files_in(home), is_gguf)) lock.remove_folder();
    throw;
  }
  return output;
}

// PATH or PATH:QUANT, if PATH is a folder.
std::optional<fs::path> folder_in(const fs::path& path) {
  const std::string text = path.string();
  std::error_code absent;
  if (fs::is_directory(path, absent)) return path;
  const std::string stem = text.substr(0, text.rfind(':'));
  return !fs::exists(path, absent) && fs::is_directory(stem, absent) ? std::optional<fs::path>(stem) : std::nullopt;
}

fs::path resolve_folder(const fs::path& folder, const std::string& quant) {
  const Names files = convert::files_in(folder);
  if (convert::has_safetensors(files)) {
    return convert_into_cache(
        folder, convert::conversion_type(quant.empty() ? convert::kDefaultConversion : without_extension(quant)), "",
        convert::convert_checkpoint);
  }
  const Names models = model_files(files);
  if (models.empty()) fail("{} is a folder with neither a GGUF model nor safetensors", folder.string());
  return folder / choose_model(models, quant, folder.string());
}

}  // namespace

std::string repo_of(const fs::path& path, const Request& request) {
  const std::string text = path.empty() ? request.repo : path.string();
  std::error_code absent;
  if (!path.empty() && (fs::exists(path, absent) || folder_in(path))) return "";
  const auto name = path.empty() ? parse_model_name(text) : parse_model_name_unless_path(text);
  return name ? name->repo : "";
}

fs::path convert_projector_into_cache(const fs::path& folder, std::string_view type) {
  const std::string settings = state_of(folder, {convert::processor_files(convert::files_in(folder))});
  return convert_into_cache(folder, convert::projector_type(convert::conversion_type(type)),
                            fmt::format("mmproj-{}-", settings), convert::convert_projector);
}

std::optional<fs::path> resolve_projector(const fs::path& path, const Request& request, const fs::path& model) {
  if (model == path) return std::nullopt;
  Request own = request;
  own.repo = repo_of(path, request);
  if (!own.repo.empty()) return resolve_repo_projector(own, model);
  const std::optional<fs::path> folder = folder_in(path);
  if (folder && convert::has_safetensors(convert::files_in(*folder))) {
    if (!convert::has_projector(*folder)) return std::nullopt;
    return convert_projector_into_cache(*folder, converted_type(model));
  }
  const auto beside =
      nearest_companion(projector_files(convert::files_in(model.parent_path())), model.filename().string());
  return beside ? std::optional(model.parent_path() / *beside) : std::nullopt;
}

fs::path resolve_path(const fs::path& path, Request rest) {
  std::error_code absent;
  if (fs::is_directory(path, absent)) return resolve_folder(path, "");
  if (fs::exists(path, absent)) {
    if (path.extension() == ".safetensors") fail("{} is only a part of a checkpoint; name its folder", path.string());
    return path;
  }
  const std::string text = path.string();
  const size_t colon = text.rfind(':');
  const std::string stem = text.substr(0, colon);
  const std::string quant = colon == std::string::npos ? "" : text.substr(colon + 1);
  if (fs::is_directory(stem, absent)) return resolve_folder(stem, quant);
  if (parse_model_name_unless_path(text)) {
    rest.repo = text;
    return resolve_repo(rest);
  }
  const auto cached = is_gguf(stem) ? std::nullopt : cached_conversions(stem);
  return cached ? resolve_folder(*cached, quant) : path;
}

}  // namespace quern::hub
