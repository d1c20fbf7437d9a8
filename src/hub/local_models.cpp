#include "hub/local_models.h"

#include <algorithm>

#include "hub/cache.h"
#include "hub/cached_models.h"
#include "hub/choose.h"

namespace quern::hub {
namespace {

namespace fs = std::filesystem;

// Without its folder, its extension and the numbers of a split model's part.
std::string bare_name(const std::string& model) {
  constexpr size_t kPartLength = std::string_view("-00001-of-00002").size();
  std::string name(without_extension(fs::path(model).filename().string()));
  if (parts_of(model).size() > 1) name.resize(name.size() - std::min(name.size(), kPartLength));
  return name;
}

// The last word of its name, such as Q4_K_M, if that chooses it.
std::string quant_of(const std::string& model, const Names& models) {
  const std::string name = bare_name(model);
  const std::string word = upper_case(name.substr(name.find_last_of("-.") + 1));
  return find_model(models, word) == model ? word : name;
}

fs::path projector_for(const fs::path& folder, const Names& paths, const std::string& model) {
  const auto projector = nearest_companion(projector_files(paths), model);
  return projector ? folder / *projector : fs::path();
}

}  // namespace

std::vector<LocalModel> downloaded_models() {
  std::vector<LocalModel> found;
  for (const auto& [name, folder] : cached_folders()) {
    const Names paths = files_under(folder);
    const Names models = whole_models(paths);
    for (const std::string& model : models) {
      LocalModel& entry = found.emplace_back(LocalModel{.name = fmt::format("{}:{}", name, quant_of(model, models)),
                                                        .source = LocalModel::Source::kCache,
                                                        .path = folder / model,
                                                        .projector = projector_for(folder, paths, model)});
      if (name.find('/') != std::string::npos) entry.repo = entry.name;
      if (find_model(models, "") == model) entry.aliases = {name};
    }
  }
  return found;
}

std::vector<LocalModel> models_in(const fs::path& folder) {
  constexpr auto kFolder = LocalModel::Source::kFolder;
  std::vector<LocalModel> found;
  Names files;
  for (const fs::path& path : paths_in(folder)) {
    const std::string name = path.filename().string();
    if (name.starts_with('.')) continue;
    if (std::error_code gone; !fs::is_directory(path, gone)) {
      files.push_back(name);
      continue;
    }
    Names inner;
    for (const fs::path& each : paths_in(path)) {
      if (std::string file = each.filename().string(); !file.starts_with('.')) inner.push_back(std::move(file));
    }
    const Names models = whole_models(inner);
    for (const std::string& model : models) {
      const bool is_default = find_model(models, "") == model;
      const std::string exact = fmt::format("{}:{}", name, quant_of(model, models));
      found.push_back({is_default ? name : exact, is_default ? Names{exact} : Names(), kFolder, path / model,
                       projector_for(path, inner, model)});
    }
  }
  for (const std::string& model : whole_models(files))
    found.push_back({bare_name(model), {model}, kFolder, folder / model});
  return found;
}

std::string name_key(std::string_view name) {
  constexpr std::string_view kDefaultTag = ":latest";
  const std::string lower = lower_case(name);
  std::string_view key = lower;
  for (const std::string_view host : {"hf.co/", "huggingface.co/"}) take_prefix(key, host);
  if (key.ends_with(kDefaultTag)) key.remove_suffix(kDefaultTag.size());
  return std::string(key);
}

}  // namespace quern::hub
