// Kernels on each token's row of floats.
#pragma once

#include "backends/gpu/kernels/math.h"

namespace quern::gpu {

struct Elementwise {
  using Args = ElementwiseArgs;
  using Shared = BlockTeam;

  QUERN_DEVICE static void run(const Args& args, Shared& team) {
    const int row = blockIdx.x;
    if (row >= args.batch->count) return;
    wait_for_inputs();
    const int first = blockIdx.y * args.width;
    const Normed in(row_of(args.in, row) + first, args.width, args.norm, team, blockIdx.y);
    for (int i = thread(); i < args.width; i += kBlockThreads) {
      float x = in[i];
      if (args.gate.data != nullptr)
        x *= activate(row_of(args.gate, row)[(first + i) / args.gate_run], args.gate_activation);
      if (args.plus.data != nullptr) x += row_of(args.plus, row)[first + i];
      row_of(args.out, row)[first + i] = x * args.scale;
    }
  }
};

struct Blend {
  using Args = BlendArgs;
  struct Shared {
    BlockTeam team;
    float scores[kMaxCandidates];
  };

  QUERN_DEVICE static void run(const Args& args, Shared& shared) {
    const int row = blockIdx.x;
    if (row >= args.batch->count) return;
    wait_for_inputs();
    float largest = kLowest;
    for (int c = 0; c < args.count; ++c) {
      const Normed candidate(row_of(args.candidates[c], row), args.width, args.norm, shared.team);
      float score = 0;
      for (int i = thread(); i < args.width; i += kBlockThreads) score += candidate[i];
      score = shared.team.sum(score);
      largest = larger(largest, score);
      if (thread() == 0) shared.scores[c] = score;
    }
    __syncthreads();
    for (int i = thread(); i < args.width; i += kBlockThreads) {
      float total = 0;
      float sum = 0;
      for (int c = 0; c < args.count; ++c) {
        const float weight = expf(shared.scores[c] - largest);
        total += weight;
        sum = fmaf(weight, row_of(args.candidates[c], row)[i], sum);
      }
      row_of(args.out, row)[i] = sum / total;
    }
  }
};

// A thread takes one column from the top down, so it overwrites only rows that it is done with.
struct Gather {
  using Args = GatherArgs;
  struct Shared {};

  QUERN_DEVICE static void run(const Args& args, Shared& /*shared*/) {
    const int column = blockIdx.x * kBlockThreads + thread();
    if (column >= args.rows.stride) return;
    wait_for_inputs();
    for (int row = 0; row < args.wanted->count; ++row)
      row_of(args.rows, row)[column] = row_of(args.rows, args.wanted->rows[row].source)[column];
  }
};

}  // namespace quern::gpu
