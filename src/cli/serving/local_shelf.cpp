#include "cli/serving/local_shelf.h"

#include "base/error.h"
#include "base/os/machine.h"
#include "base/turns.h"
#include "cli/console.h"
#include "cli/flags/values.h"
#include "cli/serving/hosted_model.h"
#include "hub/cache.h"

namespace quern::cli {
namespace {

namespace fs = std::filesystem;

// Takes the settings that say what a model is, as against how it runs.
void add_settings(const hub::Settings& settings, hub::LocalModel& model) {
  for (const auto& [key, value] : settings) {
    if (key == "load-on-startup") {
      model.load_at_start = to_switch(value);
    } else if (key == "alias" || key == "a") {
      std::ranges::copy(to_words(value), std::back_inserter(model.aliases));
    } else if (key == "model" || key == "m") {
      model = {.name = model.name,
               .aliases = model.aliases,
               .path = value,
               .settings = model.settings,
               .load_at_start = model.load_at_start};
    } else if (key == "hf-repo" || key == "hf" || key == "hfr") {
      model = {.name = model.name,
               .aliases = model.aliases,
               .repo = value,
               .settings = model.settings,
               .load_at_start = model.load_at_start};
    } else if (key != "stop-timeout") {
      if (key == "mmproj" || key == "mm") model.projector = value;
      model.settings.emplace_back(key, value);
    }
  }
}

bool answers_to(const hub::LocalModel& model, const std::string& name) {
  const auto is_it = [key = hub::name_key(name)](const std::string& each) { return hub::name_key(each) == key; };
  return is_it(model.name) || std::ranges::any_of(model.aliases, is_it);
}

}  // namespace

LocalShelf::LocalShelf(ServingFlags common, ShelfOptions options)
    : common_(std::move(common)), options_(std::move(options)) {
  const ModelOptions& model = common_.load.model;
  if (!model.projector.path.empty() || !model.adapters.empty() || model.draft.source.is_given() ||
      !model.source.hub.file.empty())
    fail("--mmproj, --lora, -md, -hfd and -hff belong to one model; give -m or -hf, or put them in --models-preset");
  common_.load.model.cpu.pool = make_cpu_threads(common_.load.options().cpu);
  common_.load.model.cpu.turns = std::make_shared<Turns>();
  if (options_.preset_file.empty()) return;
  presets_ = read_presets(options_.preset_file);
  for (const Preset& preset : presets_) {
    try {
      hub::LocalModel trial;
      add_settings(preset.settings, trial);
      flags_for(trial);
    } catch (const Error& error) {
      fail("{}, in [{}]: {}", options_.preset_file, preset.name, error.what());
    }
  }
  const std::vector<hub::LocalModel> models = scan();
  for (const Preset& preset : std::span(presets_).subspan(1)) {
    if (std::ranges::none_of(models, [&](const hub::LocalModel& each) { return answers_to(each, preset.name); }))
      warn(fmt::format("{}: [{}] is no known model, and has neither `model` nor `hf-repo`", options_.preset_file,
                       preset.name));
  }
}

LocalShelf::~LocalShelf() {
  parking_lock_.reset();
  std::error_code ignored;
  if (!parking_.empty()) fs::remove_all(parking_, ignored);
}

std::vector<hub::LocalModel> LocalShelf::scan() {
  std::vector<hub::LocalModel> models;
  if (!options_.folder.empty()) models = hub::models_in(options_.folder);
  for (auto group : {hub::downloaded_models(), hub::ollama_models()})
    std::ranges::move(group, std::back_inserter(models));
  if (!presets_.empty()) apply_presets(models);
  return models;
}

void LocalShelf::apply_presets(std::vector<hub::LocalModel>& models) const {
  for (hub::LocalModel& model : models) add_settings(presets_[0].settings, model);
  for (const Preset& preset : std::span(presets_).subspan(1)) {
    auto model =
        std::ranges::find_if(models, [&](const hub::LocalModel& each) { return answers_to(each, preset.name); });
    if (model == models.end()) {
      model = models.insert(model, {.name = preset.name});
      add_settings(presets_[0].settings, *model);
    }
    add_settings(preset.settings, *model);
    if (model->path.empty() && model->repo.empty()) models.erase(model);
  }
}

ServingFlags LocalShelf::flags_for(const hub::LocalModel& model) const {
  ServingFlags own;
  Flags flags("", "");
  own.add_to(flags);
  own = common_;  // the handlers now write to its members

  ModelOptions& options = own.load.model;
  if (model.repo.empty()) {
    options.source.path = model.path.string();
    if (options.projector.search != ProjectorOptions::Search::kNone) options.projector.path = model.projector.string();
  }
  options.source.hub.repo = model.repo;
  // Only a pull downloads, and so does a preset that is loaded at the start.
  options.source.hub.offline |= !model.load_at_start;
  for (const std::string& path : model.adapters) options.adapters.push_back({path});
  own.service.name = model.name;
  own.service.aliases = model.aliases;
  own.service.system = model.system;
  if (own.service.stops.empty()) own.service.stops = model.stops;
  for (const auto& [key, value] : model.settings) {
    try {
      flags.apply_setting(key, value, options_.given);
    } catch (const Error& error) {
      fail("{}: {}", key, error.what());
    }
  }
  own.finish();
  return own;
}

server::ModelShelf::Need LocalShelf::need(const hub::LocalModel& model) {
  const ModelOptions options = flags_for(model).load.options();
  const fs::path path = options.source.resolve();
  const gguf::File file(path, options.source.keys);
  if (has_gpu(options.device) && options.adapters.empty() && !build_model_program(options, file).is_encoder())
    return {.on_gpu = true};
  return {least_memory(options, path, file)};
}

std::unique_ptr<server::OpenModel> LocalShelf::open(const hub::LocalModel& model, int64_t allowance) {
  ServingFlags flags = flags_for(model);
  flags.load.model.cpu.free_memory = std::min(allowance, available_memory());
  const bool is_parked = flags.cache_dir.empty();
  if (is_parked) flags.cache_dir = parking_folder().string();
  auto hosted = std::make_unique<HostedModel>(flags, flags.load.options());
  if (is_parked) hosted->wants_cache = [this] { return parks_.load(); };
  return hosted;
}

// Empty if there is no place for it.
fs::path LocalShelf::parking_folder() {
  if (parking_lock_) return parking_;
  try {
    const fs::path root = hub::cache_folder() / "parked";
    hub::make_folder(root);
    fs::permissions(root, fs::perms::owner_all);
    WritableFile only_one(root / "lock");
    only_one.lock();
    // A folder whose lock is free belongs to a server that was killed.
    for (const fs::path& other : hub::paths_in(root)) {
      if (!fs::is_directory(other)) continue;
      const bool is_left_over = WritableFile(other / "lock").try_lock();
      if (is_left_over) fs::remove_all(other);
    }
    hub::make_folder(parking_ = root / make_id(""));
    parking_lock_.emplace(parking_ / "lock").lock();
    return parking_;
  } catch (const std::exception& error) {
    warn(fmt::format("a prefix cache will not outlast its model's unloading: {}", error.what()));
    return {};
  }
}

}  // namespace quern::cli
