#include "backends/cpu/workspace.h"

#include <algorithm>
#include <cmath>

namespace quern::cpu {

Workspace::Workspace(const Program& loaded, const Capacity& limits, const Kernels& isa, ThreadPool& threads)
    : program(loaded),
      capacity(limits),
      kernels(isa),
      pool(threads),
      weights(program, kernels.band_rows, capacity.copied_weight_bytes),
      buffers(program, capacity),
      scratch(pool.size()),
      matmul(kernels, pool, scratch, weights.largest_mapped_band()) {
  for (const KvCache& cache : program.caches) caches.emplace_back(cache, capacity, kernels, state);
  for (const Rope& rope : program.ropes) {
    angle_offsets_.push_back(angle_stride_);
    angle_stride_ += round_up(4 * rope.pairs(), 16);
  }
}

MemoryNeed Workspace::memory_need() const {
  const int64_t angle_bytes = sizeof(float) * angle_stride_ * capacity.step_tokens;
  return {weights.bytes(), buffers.bytes() + scratch.bytes() + angle_bytes, state.state_block_bytes(Pool::kPages),
          state.state_block_bytes(Pool::kWindowPages), state.state_block_bytes(Pool::kSlots)};
}

void Workspace::allocate() {
  buffers.allocate();
  scratch.allocate();
  state.allocate(capacity);
  angles_ = Region(sizeof(float) * angle_stride_ * capacity.step_tokens, "position angles");
  weights.pack(pool);
}

void Workspace::begin(const Step& step) { set_batch(step, false); }

void Workspace::keep_wanted_rows(const Step& step) {
  int kept = 0;
  for (const PlacedSpan& span : batch.spans) {
    const int first = span.first_row + span.tokens - span.outputs;
    if (first != kept && span.outputs > 0) buffers.move_rows(first, kept, span.outputs);
    kept += span.outputs;
  }
  if (kept < batch.rows()) set_batch(step, true);
}

void Workspace::set_batch(const Step& step, bool wanted_only) {
  batch.tokens.clear();
  batch.positions.clear();
  batch.span_of_row.clear();
  batch.spans.clear();
  const Token* tokens = step.tokens.data();
  for (const Span& span : step.spans) {
    const int skipped = wanted_only ? span.tokens - span.outputs : 0;
    PlacedSpan placed = {span, batch.rows()};
    placed.position += skipped;
    placed.tokens -= skipped;
    for (int i = skipped; i < span.tokens; ++i) {
      batch.tokens.push_back(tokens[i]);
      batch.positions.push_back(span.position + i);
      batch.span_of_row.push_back(std::ssize(batch.spans));
    }
    if (placed.tokens > 0) batch.spans.push_back(placed);
    tokens += span.tokens;
  }
  if (angle_stride_ > 0) pool.for_each(batch.rows(), [&](int64_t row, int /*thread*/) { fill_angles(row); });
}

void Workspace::fill_angles(int row) {
  const int position = batch.positions[row];
  const Coordinates coordinates = coordinates_of(batch.spans[batch.span_of_row[row]].tiles, position);
  for (size_t i = 0; i < program.ropes.size(); ++i) {
    const Rope& rope = program.ropes[i];
    const int pairs = rope.pairs();
    float* cos = angles_.floats() + static_cast<int64_t>(row) * angle_stride_ + angle_offsets_[i];
    float* sin = cos + 2 * pairs;
    // Spreading starts from the second halves, so it overwrites nothing that is still to be read.
    rope.angles(position, coordinates, cos + pairs, sin + pairs);
    const bool adjacent = rope.pairing == Rope::Pairing::kAdjacent;
    for (int pair = 0; pair < pairs; ++pair) {
      const int first = adjacent ? 2 * pair : pair;
      const int second = adjacent ? first + 1 : first + pairs;
      cos[first] = cos[second] = cos[pairs + pair];
      sin[second] = sin[pairs + pair];
      sin[first] = -sin[second];
    }
  }
}

const float* Workspace::normalized(const std::optional<Norm>& norm, const float* in, int count, float* spare) const {
  if (!norm) return in;
  normalize(*norm, in, 0, count, spare);
  return spare;
}

void Workspace::normalize(const Norm& norm, const float* in, int first, int count, float* out) const {
  const auto own = [&](VectorId id) { return id ? program.vector(id) + (norm.per_run ? first : 0) : nullptr; };
  if (norm.max_length == 0)
    return kernels.normalize(in, count, {own(norm.weight), own(norm.bias), norm.epsilon, norm.center}, out);
  if (norm.weight) {
    kernels.multiply(in, own(norm.weight), count, out);
    in = out;
  }
  const float length = std::sqrt(kernels.dot(in, in, count));
  kernels.scale(in, std::min(1.0F, norm.max_length / (length + norm.epsilon)), count, out);
}

const float* Workspace::rotated(const std::optional<Rotation>& rotation, const float* in, int count,
                                float* spare) const {
  if (!rotation) return in;
  if (const int width = rotation->head_width; width > 0) {
    const int repeats = count / width / rotation->key_heads;
    for (int head = 0; head < count / width; ++head)
      std::copy_n(in + (head % repeats * rotation->key_heads + head / repeats) * width, width, spare + head * width);
  } else {
    std::copy_n(in, count, spare);
  }
  if (rotation->signs) kernels.multiply(spare, program.vector(rotation->signs), count, spare);
  kernels.hadamard(spare, count, rotation->block);
  return spare;
}

void Workspace::prepare_head(const HeadTransform& steps, Value value, int row, int head, int width, float* out) const {
  std::copy_n(buffers[value][row] + head * width, width, out);
  if (steps.rope && steps.rope_first) apply_rope(*steps.rope, row, out);
  if (steps.norm) normalize(*steps.norm, out, head * width, width, out);
  if (steps.rope && !steps.rope_first) apply_rope(*steps.rope, row, out);
}

void Workspace::apply_rope(int index, int row, float* head) const {
  const Rope& rope = program.ropes[index];
  const float* cos = angles_.floats() + static_cast<int64_t>(row) * angle_stride_ + angle_offsets_[index];
  const auto rotate = rope.pairing == Rope::Pairing::kAdjacent ? kernels.rope_adjacent : kernels.rope_neox;
  rotate(head + rope.offset, cos, cos + 2 * rope.pairs(), 2 * rope.pairs());
}

}  // namespace quern::cpu
