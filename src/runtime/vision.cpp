#include "runtime/vision.h"

#include <numeric>

#include "base/bits.h"
#include "base/error.h"
#include "base/hash.h"
#include "engine/sampler.h"
#include "models/vision/patches.h"
#include "program/identity.h"

namespace quern {
namespace {

constexpr int kProjectorTokens = 256;
constexpr Capacity kProjectorCapacity = {kProjectorTokens, kProjectorTokens};

// A step of one span, whose inputs are these rows.
Step step_over(const std::vector<float>& rows, int count, int width) {
  Step step = {.tokens = std::vector<Token>(count), .spans = {{0, count, count}}, .embeddings = true};
  for (int64_t row = 0; row < count; ++row) step.inputs.push_back(&rows[row * width]);
  return step;
}

}  // namespace

Vision::Vision(const std::filesystem::path& path, PictureTokenLimits limits, const CpuOptions& cpu)
    : path_(path),
      file_(path),
      model_(build_vision_model(file_, limits)),
      tower_(make_cpu_backend(cpu)),
      projector_(make_cpu_backend(cpu)) {
  const int patches = model_.tiling.most_tile_tokens() * model_.merged_side * model_.merged_side;
  tower_capacity_ = {patches, patches, 1, patches, static_cast<int>(ceil_div(patches, kPageTokens))};
  need_ = tower_->memory_need(model_.tower, tower_capacity_);
  const MemoryNeed more = projector_->memory_need(model_.projector, kProjectorCapacity);
  const int64_t floats = int64_t{patches} * model_.tower.input->width +
                         int64_t{model_.tiling.most_tile_tokens()} * model_.projector.embedding.width;
  need_.weights += more.weights;
  need_.buffers += more.buffers + state_bytes(need_, tower_capacity_) + floats * sizeof(float);
}

void Vision::load() {
  if (const int64_t free = tower_->free_memory(); need_.weights + need_.buffers > free) {
    fail("not enough memory: {} MiB are available, but it needs {} MiB; --image-max-tokens may lower that", free >> 20,
         (need_.weights + need_.buffers) >> 20);
  }
  tower_->load(model_.tower, tower_capacity_);
  projector_->load(model_.projector, kProjectorCapacity);
}

uint64_t Vision::identity() const {
  const std::lock_guard lock(identity_mutex_);
  if (identity_) return *identity_;
  Hash hash;
  hash.add(model_.kind).add(model_.mean).add(model_.deviation).add(std::array{model_.tiling.filter});
  hash.add(std::array{settings_hash(model_.tower), settings_hash(model_.projector)});
  for (const Tensor& tensor : file_.tensors()) {
    tensor.file->check_unchanged();
    hash.add(std::span(tensor.data, tensor.bytes()));
    tensor.release();
  }
  return identity_.emplace(hash.value());
}

Logits Vision::run_tower(const pictures::Image& tile, pictures::Size grid) {
  model_.positions.table.file->check_unchanged();
  const std::vector<float> inputs = patch_inputs(model_, tile);
  Step step = step_over(inputs, grid.area(), model_.tower.input->width);
  std::vector<int32_t> pages(tower_capacity_.pages);
  std::iota(pages.begin(), pages.end(), 0);
  const Tile patches = {0, grid.width, grid.height};
  step.spans[0].pages = pages;
  step.spans[0].tiles = {&patches, 1};
  return tower_->run(step);
}

// Writes the projector's input for one token.
void Vision::merge(const Logits& states, pictures::Size grid, int token, float* out) const {
  const int side = model_.merged_side;
  const int width = model_.tower_width();
  const int columns = grid.width / side;
  const int corner = (token / columns * grid.width + token % columns) * side;
  const auto state_of = [&](int patch) { return states.embedding(corner + patch / side * grid.width + patch % side); };
  if (!model_.averages) {
    for (int layer = 0; layer <= model_.deep_layers; ++layer) {
      for (int patch = 0; patch < side * side; ++patch) out = std::copy_n(state_of(patch) + layer * width, width, out);
    }
    return;
  }
  std::fill_n(out, width, 0.0F);
  for (int patch = 0; patch < side * side; ++patch) std::transform(out, out + width, state_of(patch), out, std::plus());
  for (int i = 0; i < width; ++i) {
    out[i] /= static_cast<float>(side * side);
    if (!model_.average_scale.empty()) out[i] = out[i] * model_.average_scale[i] + model_.average_offset[i];
  }
}

std::vector<float> Vision::encode(const pictures::Image& tile) {
  const pictures::Size grid = {tile.size.width / model_.patch_side, tile.size.height / model_.patch_side};
  const Logits states = run_tower(tile, grid);
  const int tokens = grid.area() / model_.merged_side / model_.merged_side;
  const int64_t width = model_.projector.input->width;
  std::vector<float> merged(std::min(tokens, kProjectorTokens) * width);
  std::vector<float> features;
  features.reserve(int64_t{tokens} * model_.projector.embedding.width);
  for (int first = 0; first < tokens; first += kProjectorTokens) {
    const int count = std::min(tokens - first, kProjectorTokens);
    for (int row = 0; row < count; ++row) merge(states, grid, first + row, &merged[row * width]);
    const Logits projected = projector_->run(step_over(merged, count, width));
    for (int row = 0; row < count; ++row) std::ranges::copy(projected.row(row), std::back_inserter(features));
  }
  if (!all_finite(features)) fail("the projector's output is NaN or infinite; its file is probably damaged");
  return features;
}

}  // namespace quern
