// What the matmul kernels share: finding a block's work, and turning sums into results.
#pragma once

#include "backends/gpu/kernels/quantize.h"
#include "backends/gpu/kernels/warp_tile.h"

namespace quern::gpu {

// What one block works on. Kernels leave it in shared memory during their main loop, which needs the registers.
struct alignas(16) BlockWork {
  int job;
  int block;       // among its matrix's
  int expert = 0;  // or head
  int tokens = 0;
  int first_token = 0;
  const int* pairs = nullptr;

  // With experts, this has to wait for the router.
  QUERN_DEVICE static BlockWork of(const MatmulArgs& args) {
    int index = 0;
    while (static_cast<int>(blockIdx.y) >= args.end_blocks[index]) ++index;
    const int first_block = index > 0 ? args.end_blocks[index - 1] : 0;
    BlockWork work = {index, static_cast<int>(blockIdx.y) - first_block};
    if (const int heads = args.jobs[index].heads; heads > 1) {
      const int head_blocks = (args.end_blocks[index] - first_block) / heads;
      work.expert = work.block / head_blocks;
      work.block %= head_blocks;
    }
    const ExpertLists& lists = args.lists;
    const int tile = blockIdx.x;
    if (lists.experts == 0) {
      work.first_token = tile * args.tile_tokens;
      work.tokens = smaller(args.batch->count - work.first_token, args.tile_tokens);
      return work;
    }
    wait_for_inputs();
    const ExpertTile entry = lists.tiles[tile];
    if (tile >= lists.counts[lists.experts]) return work;
    work.expert = entry.expert;
    work.pairs = lists.pairs + entry.expert * lists.capacity + entry.first;
    work.tokens = smaller(lists.counts[entry.expert] - entry.first, args.tile_tokens);
    return work;
  }

  // Places past the last token repeat it, so that they read nothing that was never written.
  QUERN_DEVICE int output_row(int token) const {
    token = smaller(token, tokens - 1);
    return pairs != nullptr ? pairs[token] : first_token + token;
  }

  QUERN_DEVICE int head_of(const Inputs& inputs) const { return inputs.heads > 1 ? expert : 0; }

  QUERN_DEVICE const uint8_t* band_at(const MatrixArgs& matrix, int row) const {
    return matrix.data + expert * matrix.expert_bytes + row / kBandRows * matrix.band_bytes;
  }
};

// A thread's four results, from row `first` of the matrix on.
class Epilogue {
 public:
  // Starts to load what the results will be joined with.
  QUERN_DEVICE Epilogue(const JobArgs& job, int expert, int out_row, int first, bool exists)
      : job_(job), expert_(expert), out_row_(out_row), first_(first), count_(exists ? job.rows - first : 0) {
    const Rows& other = job.addend.data != nullptr ? job.addend : job.factor;
    if (other.data != nullptr) other_ = load_four(row_of(other, out_row) + column(), count_);
  }

  // The whole warp calls this. `sums_of(operand)` gives the four sums.
  template <class Sums>
  QUERN_DEVICE void finish(const Sums& sums_of) const {
    Four result = {{1, 1, 1, 1}};
    QUERN_ROLLED
    for (int which = 0; which < job_.operand_count && count_ > 0; ++which) {
      const OperandArgs& operand = job_.operands[which];
      Four x = times(sums_of(which),
                     operand.scale * (operand.expert_scales != nullptr ? operand.expert_scales[expert_] : 1));
      if (operand.bias != nullptr)
        x = plus(x, load_four(operand.bias + expert_ * operand.bias_stride + first_, count_));
      result = times(result, activate(x, operand.activation));
    }
    if (job_.addend.data != nullptr) result = plus(other_, result);
    if (job_.factor.data != nullptr) result = times(other_, result);
    write_output(job_.out, out_row_, column(), count_, result);
  }

 private:
  QUERN_DEVICE int column() const { return expert_ * job_.head_stride + first_; }

  const JobArgs& job_;
  int expert_;
  int out_row_;
  int first_;
  int count_;
  Four other_ = {};
};

QUERN_DEVICE float* partial_of(const JobArgs& job, int token, int segment, int operand) {
  return row_of(job.partial, token) +
         (segment * job.operand_count + operand) * parts_of(job.rows, kBandRows) * kBandRows;
}

struct Reduce {
  using Args = ReduceArgs;
  using Shared = BlockTeam;

  // All the loads are begun before the first sum.
  QUERN_DEVICE static Four add_segments(const JobArgs& job, int token, int operand, int first) {
    constexpr int kMaxSegments = kWarps;
    Four sums[kMaxSegments];
    QUERN_UNROLL
    for (int i = 0; i < kMaxSegments; ++i) {
      if (i < job.segments) sums[i] = four_at(partial_of(job, token, i, operand) + first);
    }
    QUERN_UNROLL
    for (int i = 1; i < kMaxSegments; ++i) {
      if (i < job.segments) sums[0] = plus(sums[0], sums[i]);
    }
    return sums[0];
  }

  QUERN_DEVICE static void run(const Args& args, Shared& team) {
    const int token = blockIdx.x;
    if (token >= args.batch->count) return;
    const Inputs& next = args.next_inputs;
    if (next.data != nullptr) RowQuantizer::prefetch_weights(args.next_source);
    wait_for_inputs();
    // Warps take the jobs' rows in turn, four for each lane.
    constexpr int kWarpRows = 4 * kWarpLanes;
    int turn = blockIdx.y * kWarps + warp();
    for (int index = 0; index < args.job_count; ++index) {
      const JobArgs& job = args.jobs[index];
      const int turns = parts_of(job.rows, kWarpRows);
      for (; turn < turns; turn += gridDim.y * kWarps) {
        const int first = turn * kWarpRows + 4 * lane();
        Epilogue(job, 0, token, first, true).finish([&](int operand) {
          return add_segments(job, token, operand, first);
        });
      }
      turn -= turns;
    }
    if (next.data == nullptr) return;
    __syncthreads();
    RowQuantizer(args.next_source, token, team).write(next, 0, row_of(next, token), chunk_bytes_of(next));
  }
};

}  // namespace quern::gpu
