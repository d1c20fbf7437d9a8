// Turns the planner's launches into dispatches of the shaders. Nothing here is particular to one graphics interface.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "backends/gpu/device.h"

namespace quern::gpu {

// What the planner must take a warp to be. The shaders deal their work to runs of this many threads.
inline constexpr int kShaderWarpLanes = 64;

// As in common.slangh.
struct ShaderConstants {
  uint64_t arguments;
  int variant;
  int slice;
  int grid_x;
  int grid_z;
};

// A device's matrix instruction for whole numbers, as in matrices.slangh.
struct MatrixShape {
  int rows;
  int tokens;
  int depth;
  int lanes;

  // Whether matmul_matrices.slang can deal its tile to subgroups with such an instruction.
  bool is_usable() const;
};

struct Pipeline {
  std::string_view shader;          // the name of its file
  std::vector<int> specialization;  // by constant id
  int threads = kBlockThreads;      // as its source says

  auto operator<=>(const Pipeline&) const = default;
};

struct Dispatch {
  Pipeline pipeline;
  Grid grid;
  int variant = 0;
  int slice = 0;
  bool joins_last = false;    // it may run beside the dispatch before
  int64_t multiply_adds = 0;  // roughly, where they are many
  size_t arguments_offset = 0;

  // `arguments` is the device's copy of Dispatches::arguments.
  ShaderConstants constants(const void* arguments) const {
    return {reinterpret_cast<uintptr_t>(arguments) + arguments_offset, variant, slice, grid.x, grid.z};
  }
};

// Arguments are too large for push constants, so they lie in a buffer.
struct Dispatches {
  std::vector<char> arguments;
  // Systems reset a GPU that spends seconds on one submission, so a prompt's step has many.
  std::vector<std::vector<Dispatch>> submissions;
};

Dispatches dispatches_of(std::span<const Launch> launches, std::optional<MatrixShape> matrices);

}  // namespace quern::gpu
