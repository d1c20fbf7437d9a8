#pragma once

#include <filesystem>
#include <memory>

#include "backends/cpu/cpu_backend.h"
#include "gguf/reader.h"
#include "program/backend.h"

namespace quern {

// A small model that guesses another's tokens, ready to be handed to that one's engine.
struct DraftModel {
  // Fails unless its tokens are those that `main` lists.
  DraftModel(const std::filesystem::path& path, const gguf::Metadata& main, const CpuOptions& cpu);

  gguf::File file;
  Program program;
  std::unique_ptr<Backend> backend;
};

}  // namespace quern
