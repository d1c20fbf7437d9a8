#include "runtime/loading.h"

#include <algorithm>
#include <utility>

#include "backends/gpu/support.h"
#include "backends/pipeline/pipeline.h"
#include "base/error.h"
#include "base/strings.h"
#include "convert/convert.h"
#include "convert/peft.h"
#include "runtime/draft_files.h"

namespace quern {
namespace {

namespace fs = std::filesystem;
using Loaded = std::unique_ptr<LoadedModel>;

// A drafter that nobody asked for may shorten a context that nobody asked for, but not below this.
constexpr int kAmpleContext = 32768;

KeyOverrides overrides_of(const ModelOptions& options) {
  KeyOverrides overrides = options.overrides;
  if (options.engine.context > 0) overrides.set(std::string(kContextInUse), int64_t{options.engine.context});
  return overrides;
}

// Also gives the number of its layers that are on a GPU.
std::pair<pipeline::Stage, int> make_stage(const Program& program, const ModelOptions& options) {
  pipeline::Stage stage(program, *options.ring);
  Placement placement = place(stage.program, options.device, options.cpu, options.engine);
  stage.backend = std::move(placement.backend);
  stage.memory_sharers = options.ranks_on_machine;
  return {std::move(stage), placement.gpu_layers};
}

Placement make_backend(const Program& program, const ModelOptions& options) {
  if (options.ring == nullptr) return place(program, options.device, options.cpu, options.engine);
  auto [stage, gpu_layers] = make_stage(program, options);
  const Capacity default_capacity =
      plan_capacity(stage.program, *stage.backend, with_default_context(options.engine, program));
  return {pipeline::lead(*options.ring, std::move(stage), default_capacity), gpu_layers};
}

Loaded start_engine(Loaded loaded, const ModelOptions& options) {
  if (loaded->placement.backend == nullptr) loaded->placement = make_backend(loaded->program, options);
  EngineOptions engine = options.engine;
  if (loaded->placement.gpu_layers > 0) engine.reserved_bytes = 0;  // that is the host's memory
  engine.sampling_threads = resolve_threads(options.cpu.thread_config);
  if (loaded->draft_program) {
    engine.speculation.draft_program = &*loaded->draft_program;
    engine.speculation.draft_backend = loaded->draft_backend.get();
  }
  loaded->engine.emplace(loaded->program, *loaded->placement.backend, engine);
  if (const auto& head = loaded->program.pooler.head) {
    loaded->pooler_head = make_cpu_backend({.thread_config = {1}, .isa = options.cpu.isa});
    loaded->pooler_head->load(*head, {});
  }
  return loaded;
}

void add_adapters(const ModelOptions& options, const gguf::File& file, Program& program) {
  if (options.ring != nullptr && !options.adapters.empty()) fail("LoRA adapters cannot span ranks");
  for (const auto& [name, scale] : options.adapters) {
    const fs::path path = name;
    try {
      std::error_code absent;
      const bool is_part = path.filename() == convert::kPeftConfig || path.filename() == convert::kPeftWeights;
      Adapter adapter = is_part || fs::is_directory(path, absent)
                            ? convert::read_peft_adapter(is_part ? path.parent_path() : path, file)
                            : read_gguf_adapter(path, program.family);
      adapter.name = name;
      adapter.scale = scale;
      add_adapter(adapter, file, program);
    } catch (const Error& error) {
      fail("the adapter {}: {}", name, error.what());
    }
  }
}

void naming_projector(const fs::path& path, const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    fail("the projector {}: {}", path.string(), error.what());
  }
}

// For back ends that take turns on the engine's thread.
void share_threads(ModelOptions& options) {
  if (options.cpu.pool == nullptr) options.cpu.pool = make_cpu_threads(options.cpu);
}

Loaded with_program(Program program) {
  auto loaded = std::make_unique<LoadedModel>();
  loaded->program = std::move(program);
  return loaded;
}

class Loader {
 public:
  Loader(const ModelOptions& options, const fs::path& path, const gguf::File& file, const Vision* vision = nullptr)
      : options_(options), draft_(options.draft), path_(path), file_(file), vision_(vision), plain_(build(false)) {}

  // What pictures would move from the GPU to the CPU, if anything.
  std::optional<std::string> lost_from_gpu() const {
    return runs_on_gpu() ? missing_beyond(plain_, build_model_program(options_, file_)) : std::nullopt;
  }

  Loaded load() {
    if (draft_.off || plain_.is_encoder() || options_.engine.speculation.max_draft == 0) return without_drafter();
    if (draft_.source.is_given()) return with_named_file();
    if (!draft_.kinds.empty()) return with_kind_asked_for();
    return draft_.automatic && options_.ring == nullptr ? with_any_that_works() : without_drafter();
  }

 private:
  Program build(bool with_mtp_head) const {
    Program program = build_model_program(options_, file_, with_mtp_head);
    if (vision_ != nullptr)
      naming_projector(vision_->path(), [&] { add_picture_inputs(vision_->model(), file_.metadata(), program); });
    return program;
  }

  Loaded without_drafter() { return start_engine(with_program(std::move(plain_)), options_); }

  Loaded with_named_file() const {
    ModelOptions options = options_;
    if (!draft_.source.path.empty() && !draft_.source.hub.repo.empty())
      fail("-md and -hfd both name a draft model; give only one");
    Loaded loaded;
    try {
      loaded = open(resolve_named_drafter(options), draft_.kinds);
    } catch (const Error& error) {
      fail("the draft model: {}", error.what());
    }
    if (loaded->draft_program) {
      share_threads(options);
      loaded->draft_backend = make_cpu_backend(options.cpu);
    }
    return start_engine(std::move(loaded), options);
  }

  Loaded with_kind_asked_for() const {
    const DraftKindNames& first = names_of(*draft_.kinds.begin());
    if (first.kind == DraftKind::kModel) fail("--spec-type draft-simple needs a draft model; give -md or -hfd");
    if (options_.ring != nullptr) fail("--spec-type {} cannot span ranks", first.spec_type);
    if (Loaded loaded = draft_.kinds.contains(DraftKind::kMtp) ? open_own_head() : nullptr)
      return start_engine(std::move(loaded), options_);
    for (const DraftKindNames& names : kDraftKinds) {
      if (Loaded loaded = draft_.kinds.contains(names.kind) ? open_sibling(names.kind) : nullptr)
        return start_engine(std::move(loaded), options_);
    }
    fail("--spec-type {} needs {}, and this model has none; give -md or -hfd", first.spec_type, first.noun);
  }

  // Why a drafter is left out is told only once the model runs, since the fault may be the model's own.
  Loaded with_any_that_works() {
    Names notes;
    const auto attempt = [&](const auto& open_one) -> Loaded {
      try {
        Loaded loaded = open_one();
        return loaded ? start_unasked(std::move(loaded)) : nullptr;
      } catch (const Error& error) {
        notes.push_back(fmt::format("a drafter is left out: {}", error.what()));
        return nullptr;
      }
    };
    Loaded loaded = attempt([&] { return open_own_head(); });
    for (const DraftKindNames& names : kDraftKinds) {
      if (loaded == nullptr && names.kind != DraftKind::kModel)
        loaded = attempt([&] { return open_sibling(names.kind); });
    }
    if (loaded == nullptr) loaded = without_drafter();
    for (const std::string& note : notes) options_.warn(note);
    return loaded;
  }

  Loaded start_unasked(Loaded loaded) const {
    ModelOptions options = options_;
    options.engine.speculation.on_drafter_error = [warn = options_.warn](const Error& error) {
      warn(fmt::format("the drafter is no longer used: {}", error.what()));
    };
    Names notes;
    options.device.warn = [&notes](const std::string& note) { notes.push_back(note); };
    loaded->placement = make_backend(loaded->program, options);
    if (loaded->draft_file != nullptr) check_leaves_room(*loaded);
    loaded = start_engine(std::move(loaded), options);
    for (const std::string& note : notes) options_.device.warn(note);
    return loaded;
  }

  void check_leaves_room(const LoadedModel& loaded) const {
    const std::string name = loaded.draft_path.filename().string();
    if (loaded.placement.gpu_layers == 0 && runs_on_gpu()) fail("with {}, the GPU could not be used", name);
    const Capacity with = plan_capacity(loaded.program, *loaded.placement.backend, options_.engine);
    const Capacity without = plan_capacity(plain_, *loaded.placement.backend, options_.engine);
    const bool copies_all = with.copied_weight_bytes == Capacity().copied_weight_bytes;
    if ((options_.engine.repack && !copies_all) || with.context < std::min(without.context, kAmpleContext))
      fail("memory is too short for {}", name);
  }

  // Each gives null if there is none.
  Loaded open_own_head() const {
    if (!has_mtp_tensors(file_)) return nullptr;
    Program program = build(true);
    return program.mtp_head ? with_program(std::move(program)) : nullptr;
  }

  Loaded open_sibling(DraftKind kind) const {
    const std::optional<hub::Request> request = find_sibling_drafter(options_, path_, kind);
    // Hardly any DFlash drafter can run on a GPU, so none is downloaded to find out.
    if (!request || (kind == DraftKind::kDflash && draft_.kinds.empty() && runs_on_gpu())) return nullptr;
    try {
      return open(hub::resolve_repo(*request), {kind});
    } catch (const Error& error) {
      fail("{}: {}", request->file, error.what());
    }
  }

  // The file must serve as one of `kinds`, if there are any.
  Loaded open(const fs::path& path, const std::set<DraftKind>& kinds) const {
    Loaded loaded = with_program(plain_);
    loaded->draft_path = path;
    const gguf::File& file = *(loaded->draft_file = std::make_unique<gguf::File>(path));
    DraftKind kind = draft_kind_of(file);
    if (!kinds.contains(kind) && kinds.contains(DraftKind::kMtp) && has_mtp_tensors(file)) kind = DraftKind::kMtp;
    if (!kinds.empty() && !kinds.contains(kind))
      fail("it is {}, but {} is wanted", names_of(kind).noun, names_of(*kinds.begin()).noun);

    if (kind == DraftKind::kModel) loaded->draft_program = build_model_program({.engine = options_.engine}, file);
    if (kind == DraftKind::kModel || file.metadata().find("tokenizer.ggml.tokens") != nullptr)
      check_same_tokens(file.metadata(), file_.metadata());
    if (kind == DraftKind::kModel) return loaded;
    if (options_.ring != nullptr) fail("{} cannot span ranks", names_of(kind).noun);
    add_drafter(file, loaded->program, overrides_of(options_));
    if (runs_on_gpu()) fit_to_gpu(loaded->program);
    return loaded;
  }

  // A feature that the GPU lacks for `program`, and not for `other`.
  std::optional<std::string> missing_beyond(const Program& program, const Program& other) const {
    const Capacity types = {.key_type = options_.engine.key_type, .value_type = options_.engine.value_type};
    const std::set<std::string> known = gpu::missing_features(other, types);
    for (const std::string& feature : gpu::missing_features(program, types)) {
      if (!known.contains(feature)) return feature;
    }
    return std::nullopt;
  }
  bool runs_on_gpu() const { return !gpu::lacks_dense_ops(plain_) && has_gpu(options_.device); }

  // A GPU cannot hide a cache's first position. If EAGLE-3 sees that one more, only its guesses change.
  void fit_to_gpu(Program& program) const {
    for (size_t op = program.drafter ? program.drafter->first_op : program.ops.size(); op < program.ops.size(); ++op) {
      if (auto* attention = std::get_if<Attention>(&program.ops[op])) attention->mask.first_position = 0;
    }
    if (const auto feature = missing_beyond(program, plain_))
      fail("it needs {}, which the GPU lacks; with --device none it runs", *feature);
  }

  const ModelOptions& options_;
  const DraftOptions& draft_;
  const fs::path& path_;
  const gguf::File& file_;
  const Vision* vision_;
  Program plain_;  // without a drafter
};

std::optional<fs::path> find_projector(const ModelOptions& options, const fs::path& model) {
  const fs::path path = options.projector.path;
  if (path.empty()) return hub::resolve_projector(options.source.path, options.source.hub, model);
  std::error_code absent;
  return fs::is_directory(path, absent) ? hub::convert_projector_into_cache(path, convert::kDefaultConversion) : path;
}

// Null if the model has no projector.
Loaded load_with_projector(ModelOptions options, const fs::path& path, const gguf::File& file, bool is_wanted) {
  const std::optional<fs::path> projector = find_projector(options, path);
  if (!projector) return nullptr;
  share_threads(options);
  std::unique_ptr<Vision> vision;
  naming_projector(*projector,
                   [&] { vision = std::make_unique<Vision>(*projector, options.projector.limits, options.cpu); });
  options.engine.reserved_bytes = vision->working_bytes();
  if (options.cpu.free_memory) *options.cpu.free_memory -= vision->weight_bytes() + TileCache::kMaxBytes;
  Loader loader(options, path, file, vision.get());
  if (const auto feature = is_wanted ? std::nullopt : loader.lost_from_gpu())
    fail("the GPU lacks {}; with --mmproj-auto, attention runs on the CPU for their sake", *feature);
  naming_projector(*projector, [&] { vision->load(); });
  Loaded loaded = loader.load();
  loaded->vision = std::move(vision);
  return loaded;
}

}  // namespace

Program build_model_program(const ModelOptions& options, const gguf::File& file, bool with_mtp_head) {
  Program program = build_program(file, overrides_of(options), with_mtp_head);
  add_adapters(options, file, program);
  return program;
}

Loaded load_model(const ModelOptions& options, const fs::path& path, const gguf::File& file) {
  if (const DraftKind kind = draft_kind_of(file); kind != DraftKind::kModel)
    fail("{} is {}, not a model; give it with -md, beside the model that it drafts for", path.string(),
         names_of(kind).noun);
  if (is_projector(file))
    fail("{} is a projector, not a model; give it with --mmproj, beside its model", path.string());

  using Search = ProjectorOptions::Search;
  const bool is_wanted = !options.projector.path.empty() || options.projector.search == Search::kAlways;
  if (is_wanted && options.ring != nullptr) fail("pictures cannot span ranks");
  std::string why_not;
  if (is_wanted || (options.projector.search == Search::kIfFree && options.ring == nullptr)) {
    try {
      if (Loaded loaded = load_with_projector(options, path, file, is_wanted)) return loaded;
    } catch (const Error& error) {
      if (is_wanted) throw;
      why_not = error.what();
    }
  }
  // That is told only once the model runs, since the fault may be the model's own.
  Loaded loaded = Loader(options, path, file).load();
  if (!why_not.empty()) options.warn("pictures are left out: " + why_not);
  return loaded;
}

int64_t least_memory(ModelOptions options, const fs::path& path, const gguf::File& file) {
  constexpr int kShortContext = 4096;
  options.cpu.free_memory = std::numeric_limits<int64_t>::max() / 2;
  Program program = build_model_program(options, file);
  int64_t bytes = 0;
  std::optional<Vision> vision;
  try {
    const bool searches =
        !options.projector.path.empty() || options.projector.search != ProjectorOptions::Search::kNone;
    if (const auto projector = searches ? find_projector(options, path) : std::nullopt) {
      add_picture_inputs(vision.emplace(*projector, options.projector.limits, options.cpu).model(), file.metadata(),
                         program);
      bytes = vision->weight_bytes() + vision->working_bytes() + TileCache::kMaxBytes;
    }
  } catch (const Error&) {
    bytes = 0;  // loading reports it, or does without the projector
  }
  EngineOptions& engine = options.engine;
  engine.cache_bytes = 0;
  if (engine.context == 0) engine.context = std::min<int64_t>(program.trained_context, kShortContext);
  const std::unique_ptr<Backend> backend = make_cpu_backend(options.cpu);
  Capacity capacity = plan_capacity(program, *backend, engine);
  capacity.slots = std::min(capacity.slots, engine.sequences + engine.snapshots);  // drafts take only what is left
  const MemoryNeed need = backend->memory_need(program, capacity);
  return bytes + need.weights + need.buffers + state_bytes(need, capacity);
}

void serve_layers(const ModelOptions& options) {
  const gguf::File file(options.source.resolve(), options.source.keys);
  pipeline::follow(*options.ring, make_stage(build_model_program(options, file), options).first);
}

}  // namespace quern
