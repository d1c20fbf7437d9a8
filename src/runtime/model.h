#pragma once

#include <filesystem>
#include <functional>
#include <future>
#include <memory>
#include <string>

#include "backends/cpu/cpu_backend.h"
#include "backends/pipeline/ring.h"
#include "engine/engine.h"
#include "hub/resolve.h"
#include "models/families.h"
#include "runtime/devices.h"
#include "runtime/draft_model.h"
#include "runtime/model_view.h"

namespace quern {

// Where a model comes from: one of the two is set.
struct ModelSource {
  std::string path;  // a GGUF file or a checkpoint's folder
  hub::Request hub;

  // The GGUF file, downloaded or converted if need be.
  std::filesystem::path resolve() const;
};

enum class Use { kNever, kIfPresent, kAlways };

// The weights that may draft tokens. A draft model comes before the file's own MTP head.
struct DraftOptions {
  ModelSource source;
  Use model = Use::kIfPresent;
  Use mtp = Use::kNever;
};

struct ModelOptions {
  ModelSource source;
  DraftOptions draft;
  KeyOverrides overrides;
  CpuOptions cpu;
  DeviceOptions device;
  EngineOptions engine;
  bool with_tokenizer = true;
  pipeline::Ring* ring = nullptr;  // if the layers are shared with other processes; it must outlive the model
  int ranks_on_machine = 1;
  std::function<void(std::string_view)> warn = [](std::string_view) {};
};

// For every rank of `options.ring` but the first, which makes a Model: runs its layers until it is dismissed.
void serve_layers(const ModelOptions& options);

// A model that is ready for requests, with everything that its engine depends on.
class Model {
 public:
  explicit Model(const ModelOptions& options);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  const std::filesystem::path& path() const { return path_; }
  const gguf::File& file() const { return file_; }
  const Program& program() const { return program_; }
  const Backend& backend() const { return *placement_.backend; }
  const Tokenizer& tokenizer() const { return tokenizer_.get(); }
  Backend& backend() { return *placement_.backend; }
  Engine& engine() { return engine_; }
  ModelView view() { return {file_.metadata(), program_, tokenizer(), engine_}; }
  // The head counts as one. Under MPI, only those of this rank.
  int gpu_layers() const { return placement_.gpu_layers; }
  int context() const { return engine_.capacity().context; }

  // Fails, with both numbers, if `prompt` is longer than the context.
  void check_fits(std::span<const Token> prompt) const;

  // One line: the file, its family, the context and the kernels.
  std::string description() const;

 private:
  std::filesystem::path path_;
  gguf::File file_;
  std::unique_ptr<DraftModel> draft_;  // may be null
  Program program_;
  std::shared_future<Tokenizer> tokenizer_;  // built on another thread while the engine packs the weights
  Placement placement_;
  Engine engine_;
};

}  // namespace quern
