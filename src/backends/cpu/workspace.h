#pragma once

#include <vector>

#include "backends/cpu/buffers.h"
#include "backends/cpu/kv_pages.h"
#include "backends/cpu/matmul.h"
#include "backends/cpu/weights.h"
#include "program/input_sums.h"

namespace quern::cpu {

struct PlacedSpan : Span {
  int first_row = 0;
};

// The tokens that the ops are working on, a row for each.
struct Batch {
  std::vector<Token> tokens;
  std::vector<int> positions;
  std::vector<int> span_of_row;
  std::vector<PlacedSpan> spans;

  int rows() const { return static_cast<int>(tokens.size()); }
};

// What the ops of one loaded program share. Making it only plans: `allocate` follows once every op has said what it
// needs.
class Workspace {
 public:
  Workspace(const Program& loaded, const Capacity& limits, const Kernels& isa, ThreadPool& threads);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  MemoryNeed memory_need() const;
  void allocate();

  // Makes all of a step's tokens the batch.
  void begin(const Step& step);
  // Narrows the batch, and the values that are still needed, to the tokens whose logits are wanted.
  void keep_wanted_rows(const Step& step);

  // Of the run of features that begins at `first`. `out` may be `in`.
  void normalize(const Norm& norm, const float* in, int first, int count, float* out) const;
  // `in` if there is no norm, or else `spare`, which then holds the result.
  const float* normalized(const std::optional<Norm>& norm, const float* in, int count, float* spare) const;
  // Likewise. `spare` must not be `in`.
  const float* rotated(const std::optional<Rotation>& rotation, const float* in, int count, float* spare) const;
  // Writes one head of `value` in the batch's row `row` to `out`, after its norm and RoPE.
  void prepare_head(const HeadTransform& steps, Value value, int row, int head, int width, float* out) const;
  // In place. `index` is into Program::ropes.
  void apply_rope(int index, int row, float* head) const;

  const Program& program;
  const Capacity capacity;
  const Kernels& kernels;
  ThreadPool& pool;
  Weights weights;
  Buffers buffers;
  Scratch scratch;
  StateMemory state;
  Matmul matmul;
  std::vector<KvPages> caches;
  Batch batch;
  InputSums* input_sums = nullptr;

 private:
  void set_batch(const Step& step, bool wanted_only);
  void fill_angles(int row);

  // For each row and RoPE: a cosine for each rotated feature, then the sine by which its partner is multiplied.
  std::vector<int> angle_offsets_;
  int angle_stride_ = 0;
  Region angles_;
};

}  // namespace quern::cpu
