// Puts a model, and whatever drafts for it, on its devices.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "runtime/model_options.h"
#include "runtime/vision.h"

namespace quern {

// An engine, with all that it depends on but the model's file.
struct LoadedModel {
  std::unique_ptr<Vision> vision;
  std::filesystem::path draft_path;  // empty unless a file of its own drafts
  std::unique_ptr<gguf::File> draft_file;
  std::optional<Program> draft_program;  // of a draft model
  std::unique_ptr<Backend> draft_backend;
  Program program;
  Placement placement;
  std::optional<Engine> engine;
  std::unique_ptr<Backend> pooler_head;
};

// With the options' overrides and adapters, and for their context.
Program build_model_program(const ModelOptions& options, const gguf::File& file, bool with_mtp_head = false);

// `file` is the one at `path`, and must outlive the result.
std::unique_ptr<LoadedModel> load_model(const ModelOptions& options, const std::filesystem::path& path,
                                        const gguf::File& file);

// What a model needs on the CPU with a copy of its weights, its projector and a short context.
int64_t least_memory(ModelOptions options, const std::filesystem::path& path, const gguf::File& file);

// For every rank of `options.ring` but the first, which makes a Model: runs its layers until it is dismissed.
void serve_layers(const ModelOptions& options);

}  // namespace quern
