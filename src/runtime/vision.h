#pragma once

#include <filesystem>
#include <mutex>

#include "backends/cpu/cpu_backend.h"
#include "models/vision/vision_model.h"

namespace quern {

// A projector file, ready to encode tiles. It runs on the CPU, wherever the language model does.
class Vision {
 public:
  Vision(const std::filesystem::path& path, PictureTokenLimits limits, const CpuOptions& cpu);

  const std::filesystem::path& path() const { return path_; }
  const VisionModel& model() const { return model_; }
  // Packs the weights. Nothing is encoded before this.
  void load();
  int64_t weight_bytes() const { return need_.weights; }
  // What the largest tile takes beside them.
  int64_t working_bytes() const { return need_.buffers; }

  // A hash of the weights and settings. The first call reads them all. For any thread.
  uint64_t identity() const;

  // VisionModel::projector's embedding for each of the tile's tokens. For one thread at a time.
  std::vector<float> encode(const pictures::Image& tile);

 private:
  Logits run_tower(const pictures::Image& tile, pictures::Size grid);
  void merge(const Logits& states, pictures::Size grid, int token, float* out) const;

  std::filesystem::path path_;
  gguf::File file_;
  VisionModel model_;
  Capacity tower_capacity_;
  std::unique_ptr<Backend> tower_;
  std::unique_ptr<Backend> projector_;
  MemoryNeed need_;
  mutable std::mutex identity_mutex_;
  mutable std::optional<uint64_t> identity_;
};

}  // namespace quern
