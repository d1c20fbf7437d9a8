#include "runtime/model.h"

#include "backends/pipeline/pipeline.h"
#include "base/error.h"

namespace quern {
namespace {

std::shared_future<Tokenizer> start_tokenizer(const gguf::Metadata& metadata) {
  // With both policies named, it is built on first use if no thread can be started.
  return std::async(std::launch::async | std::launch::deferred, [&metadata] { return Tokenizer(metadata); });
}

std::unique_ptr<DraftModel> open_draft_model(const ModelOptions& options, const gguf::File& main) {
  ModelSource source = options.draft.source;
  if (options.draft.model == Use::kNever || options.engine.speculation.max_draft == 0) return nullptr;
  if (source.path.empty() && source.hub.repo.empty()) {
    if (options.draft.model == Use::kAlways) fail("--spec-type draft-simple needs a draft model; give -md or -hfd");
    return nullptr;
  }
  if (!source.path.empty() && !source.hub.repo.empty()) fail("-md and -hfd both name a draft model; give only one");
  if (options.draft.mtp == Use::kAlways) fail("--spec-type draft-mtp and a draft model cannot be used together");
  source.hub.token = options.source.hub.token;
  source.hub.offline = options.source.hub.offline;
  try {
    return std::make_unique<DraftModel>(source.resolve(), main.metadata(), options.cpu);
  } catch (const Error& error) {
    fail("the draft model: {}", error.what());
  }
}

Program build_main_program(const ModelOptions& options, const gguf::File& file, bool has_draft_model) {
  if (options.ring != nullptr && options.draft.mtp == Use::kAlways) fail("--spec-type draft-mtp cannot span ranks");
  const bool with_mtp = options.draft.mtp != Use::kNever && !has_draft_model && options.ring == nullptr &&
                        options.engine.speculation.max_draft > 0;
  Program program = build_program(file, options.overrides, with_mtp);
  if (with_mtp && options.draft.mtp == Use::kAlways && !program.mtp_head) {
    fail("--spec-type draft-mtp needs a Qwen3.5 file with a draft block (nextn tensors), and this one has none");
  }
  return program;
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

EngineOptions engine_options(const ModelOptions& model, const DraftModel* draft) {
  EngineOptions options = model.engine;
  options.sampling_threads = resolve_threads(model.cpu.thread_config);
  if (draft == nullptr) return options;
  options.speculation.draft_program = &draft->program;
  options.speculation.draft_backend = draft->backend.get();
  return options;
}

}  // namespace

std::filesystem::path ModelSource::resolve() const {
  if (path.empty() && hub.repo.empty()) fail("no model was named; give -m FILE or -hf OWNER/REPO");
  if (!path.empty() && !hub.repo.empty()) fail("-m and -hf both name a model; give only one");
  return path.empty() ? hub::resolve_repo(hub) : hub::resolve_path(path, hub);
}

void serve_layers(const ModelOptions& options) {
  const gguf::File file(options.source.resolve());
  pipeline::follow(*options.ring, make_stage(build_program(file, options.overrides), options).first);
}

Model::Model(const ModelOptions& options)
    : path_(options.source.resolve()),
      file_(path_),
      draft_(open_draft_model(options, file_)),
      program_(build_main_program(options, file_, draft_ != nullptr)),
      tokenizer_(options.with_tokenizer ? start_tokenizer(file_.metadata()) : std::shared_future<Tokenizer>()),
      placement_(make_backend(program_, options)),
      engine_(program_, *placement_.backend, engine_options(options, draft_.get())) {
  // Whoever changes the RoPE settings means to go further.
  if (context() > program_.trained_context && options.overrides.entries().empty())
    options.warn(fmt::format("the model was trained on only {} tokens of context", program_.trained_context));
}

void Model::check_fits(std::span<const Token> prompt) const {
  if (std::ssize(prompt) > context())
    fail("the prompt has {} tokens, but the context holds {}", prompt.size(), context());
}

std::string Model::description() const {
  const bool mapped = engine_.capacity().copied_weight_bytes != Capacity().copied_weight_bytes;
  return fmt::format("{}: {}, context {}, {}{}", path_.string(), program_.family, context(), backend().description(),
                     mapped ? ", weights read from the file" : "");
}

}  // namespace quern
