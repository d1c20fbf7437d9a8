// The blocking and threading of matmuls, around the tile kernels.
#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/kernels.h"
#include "backends/cpu/matrix_units.h"
#include "backends/cpu/packing.h"
#include "backends/cpu/read_tuner.h"
#include "backends/cpu/scratch.h"
#include "base/thread_pool.h"

namespace quern::cpu {

// Activations, quantized as a weight type's tiles read them: [slice][token][blocks of the slice].
struct Input {
  Input(const MatrixKernels& kernels, const PackedMatrix& matrix);

  const MatrixKernels* form;
  int columns;
  int slices;
  uint8_t* data = nullptr;
  int tokens = 0;

  int64_t bytes(int64_t token_count) const { return token_count * slices * form->input_slice_bytes; }
  bool serves(const Input& other) const { return form->prepare == other.form->prepare && columns == other.columns; }
  int64_t slice_stride() const { return int64_t{tokens} * form->input_slice_bytes; }
  uint8_t* at(int64_t slice, int token) const { return data + (slice * tokens + token) * form->input_slice_bytes; }

  void set(int token, const float* floats) const;
  void copy(int from_token, int to_token) const;
};

// activation(scale * (matrix input + addend) + bias)
struct MatmulOperand {
  const PackedMatrix* matrix = nullptr;
  const Input* input = nullptr;
  float scale = 1;
  const float* bias = nullptr;
  Activation activation;
  const float* const* addends = nullptr;  // a row or null for each of the input's tokens
};

// out[token] (+)= first * second, for some of the inputs' tokens.
struct Job {
  MatmulOperand first;
  MatmulOperand second;  // left out if it has no matrix
  int first_token = 0;
  int tokens = 0;
  float* out = nullptr;  // of token 0
  int64_t out_stride = 0;
  bool add = false;
};

struct WorkDone {
  int64_t bytes = 0;  // of weights or state, taken from memory
  int64_t multiply_adds = 0;
  int64_t float_multiply_adds = 0;  // the part of them done in floating point rather than int8

  void add(int64_t more_bytes, int64_t more_multiply_adds, bool of_floats) {
    bytes += more_bytes;
    multiply_adds += more_multiply_adds;
    float_multiply_adds += of_floats ? more_multiply_adds : 0;
  }
  WorkDone& operator+=(const WorkDone& more) {
    bytes += more.bytes;
    multiply_adds += more.multiply_adds;
    float_multiply_adds += more.float_multiply_adds;
    return *this;
  }
};

class Matmul {
 public:
  // `largest_mapped_band` is the size in bytes of the largest band that is not resident, and is packed at each use.
  Matmul(const Kernels& kernels, ThreadPool& pool, Scratch& scratch, int64_t largest_mapped_band = 0);

  // Runs the jobs side by side. Each band of weights goes to one thread, which takes it through all of a job's tokens.
  WorkDone run(std::span<const Job> jobs);
  // Cuts jobs into work items, as `run` does first, and returns how many there are.
  int64_t plan(std::span<const Job> jobs);
  // Whether a matrix unit has given other bits than the vector pipes, whose results were then used.
  bool unit_has_failed() const { return units_ && units_->has_given_up(); }

 private:
  struct Part {
    Job job;
    int end_band;
    int64_t end;  // counts the bands of this part and those before it
  };
  // Some bands times some tokens, summed in one go.
  struct MacroTile {
    int first_band;
    int bands;
    int first_token;
    int tokens;
  };

  // One operand's share of a macro tile.
  struct Pass {
    const MatmulOperand& operand;
    const uint8_t* bands;     // the macro tile's own
    const uint8_t* upcoming;  // the weights that will be read after them
    float* sums;
    bool fetches_results;  // whether it also prefetches the output rows for `finish`
  };

  ReadTuners::Choice choose_policy(const Job& first_job, int max_tokens);
  void run_bands(const Job& job, int first_band, int end_band, int thread);
  const uint8_t* bands_of(const PackedMatrix& matrix, const MacroTile& macro_tile, uint8_t* spare) const;
  void sum(const Job& job, const MacroTile& macro_tile, const Pass& pass, int thread);
  void confirm_unit(const Job& job, const MacroTile& macro_tile, const Pass& pass, int thread);
  void sum_by_tiles(const Job& job, const MacroTile& macro_tile, const Pass& pass, uint8_t* panel) const;
  void finish(const Job& job, const MacroTile& macro_tile, float* sums, float* second_sums) const;

  const Kernels& kernels_;
  ThreadPool& pool_;
  Scratch& scratch_;
  int64_t spare_sums_offset_;  // in a thread's scratch, for `confirm_unit`
  int64_t packing_offset_;     // where there is room to pack bands for two operands
  int64_t packing_bytes_;      // for one
  std::vector<Part> parts_;
  // One for each doubling of the tokens: threads that read memory equally fast may multiply at very different speeds.
  std::array<LoadBalancer, 9> balancers_;
  ReadTuners tuners_;
  ReadPolicy policy_ = kReadPolicies[0];  // of the running matmul
  std::optional<MatrixUnits> units_;
};

}  // namespace quern::cpu
