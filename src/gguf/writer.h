#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <vector>

#include "formats/tensor.h"
#include "gguf/metadata.h"

namespace quern::gguf {

// Takes the next bytes of the tensor being written.
using ByteSink = std::function<void(std::span<const uint8_t>)>;

// A tensor whose bytes are made only when the writer reaches it, so that a model never has to fit in memory.
struct PlannedTensor {
  std::string name;
  WeightType type = WeightType::kF32;
  Shape shape = {1, 1, 1, 1};
  std::function<void(const ByteSink&)> produce;
};

// Writes a GGUF file. It appears at `path` only when it is whole, and replaces no file of another kind.
void write(const std::filesystem::path& path, const Metadata& metadata, std::span<const PlannedTensor> tensors);

}  // namespace quern::gguf
