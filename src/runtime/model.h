#pragma once

#include <filesystem>
#include <future>
#include <memory>
#include <string>

#include "runtime/loading.h"
#include "runtime/model_view.h"

namespace quern {

// A model that is ready for requests, with everything that its engine depends on.
class Model {
 public:
  explicit Model(const ModelOptions& options);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  const std::filesystem::path& path() const { return path_; }
  const gguf::File& file() const { return file_; }
  const Program& program() const { return loaded_->program; }
  const Backend& backend() const { return *loaded_->placement.backend; }
  const Tokenizer& tokenizer() const { return tokenizer_.get(); }
  Backend& backend() { return *loaded_->placement.backend; }
  Engine& engine() { return *loaded_->engine; }
  ModelView view() {
    return {file_.metadata(), loaded_->program,           tokenizer(),
            *loaded_->engine, loaded_->pooler_head.get(), loaded_->vision.get()};
  }
  // The most that the engine and any projector take.
  int64_t memory_limit() const;
  // The head counts as one. Under MPI, only those of this rank.
  int gpu_layers() const { return loaded_->placement.gpu_layers; }
  int context() const { return loaded_->engine->capacity().context; }

  // Fails, with both numbers, if `prompt` is longer than the context.
  void check_fits(std::span<const Token> prompt) const;

  // One line: the file, its family, the context, the kernels, and any drafter and projector.
  std::string description() const;

 private:
  std::filesystem::path path_;
  gguf::File file_;
  std::shared_future<Tokenizer> tokenizer_;  // built on another thread while the engine packs the weights
  std::unique_ptr<LoadedModel> loaded_;
};

}  // namespace quern
