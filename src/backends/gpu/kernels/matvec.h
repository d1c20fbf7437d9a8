// The matmul for a few tokens, whose speed is that of reading the weights.
//
// Each warp streams one segment of one band through its registers, several chunks ahead. It asks for them before the
// kernel before has ended. All the inputs lie in shared memory, as [chunk][token], after the warps' sums.
#pragma once

#include "backends/gpu/kernels/matmul_job.h"

namespace quern::gpu {

struct Matvec {
  using Args = MatmulArgs;
  struct alignas(16) Shared {
    BlockWork work;
    BlockTeam team;
  };

  static constexpr int kSumsStride = kBandRows + kSumsPadding;
  static constexpr int kWarpSums = kMatvecTokens * kSumsStride;
  static constexpr int kEarlyWords = 24 * kLaneRows;

  // The chunks in flight. Those of block formats are loaded before the inputs are ready. They wait as plain words, so
  // that one piece of code can make the inputs for all layouts. Floats are too large for that.
  template <class Piece>
  struct Ring {
    static constexpr bool kEarly = !Piece::kFloats;
    static constexpr int kChunkWords = kLaneRows * Piece::kWords;
    static constexpr int kRoom = (kEarly ? kEarlyWords : 3 * kEarlyWords / 2) / kChunkWords;
    static constexpr int kMaxDepth = Piece::kStepGroups == 1 ? 4 : 2;
    static constexpr int kDepth = kRoom < kMaxDepth ? kRoom : kMaxDepth;

    ChunkWeights<Piece, 1> slots[kDepth];

    QUERN_DEVICE void fill(const uint8_t* weights, int chunks) {
      // A short segment repeats its last chunk, which is cheaper than a branch.
      QUERN_UNROLL
      for (int slot = 0; slot < kDepth; ++slot)
        slots[slot].load(Piece::Place::in(weights, line()) + larger(smaller(slot, chunks - 1), 0) * Piece::kChunkBytes,
                         0);
    }
    QUERN_DEVICE uint32_t& word(int i) {
      return slots[i / kChunkWords].at[0][i % kChunkWords / Piece::kWords].words[i % Piece::kWords];
    }
  };

  template <class Piece>
  QUERN_DEVICE static void start_loads(const uint8_t* weights, int chunks, int prefetch_chunks,
                                       uint32_t (&words)[kEarlyWords]) {
    using Own = Ring<Piece>;
    constexpr int kLoaded = Own::kEarly ? Own::kDepth : 0;
    if constexpr (Own::kEarly) {
      Own ring;
      ring.fill(weights, chunks);
      QUERN_UNROLL
      for (int i = 0; i < Own::kDepth * Own::kChunkWords; ++i) words[i] = ring.word(i);
    }
    prefetch_for_warp(weights + kLoaded * Piece::kChunkBytes,
                      (smaller(chunks, larger(prefetch_chunks, Own::kDepth)) - kLoaded) * Piece::kChunkBytes);
  }

  template <class Piece>
  QUERN_DEVICE static void add_chunks(const uint8_t* weights, int chunks, const uint32_t (&words)[kEarlyWords],
                                      const CodeTables& tables, InputPlace<Piece> given, int stride,
                                      WarpTile<1, 1>& tile) {
    using Own = Ring<Piece>;
    Own ring;
    if constexpr (Own::kEarly) {
      QUERN_UNROLL
      for (int i = 0; i < Own::kDepth * Own::kChunkWords; ++i) ring.word(i) = words[i];
    } else {
      ring.fill(weights, chunks);
    }
    auto place = Piece::Place::in(weights, line());
    QUERN_ROLLED
    for (int left = chunks; left > 0; left -= Own::kDepth) {
      place = place + Own::kDepth * Piece::kChunkBytes;
      QUERN_UNROLL
      for (int slot = 0; slot < Own::kDepth; ++slot, given = given + stride) {
        if (slot >= left) break;
        tile.add(ring.slots[slot], 0, tables, given);
        tile.add(ring.slots[slot], 2, tables, given);
        if (slot + Own::kDepth < left) ring.slots[slot].load(place + slot * Piece::kChunkBytes, 0);
      }
    }
  }

  QUERN_DEVICE static void gather_inputs(const Args& args, const BlockWork& work, BlockTeam& team, uint8_t* out) {
    const JobArgs& job = args.jobs[work.job];
    const Inputs& inputs = job.inputs;
    const int chunk_bytes = chunk_bytes_of(inputs);
    for (int token = 0; token < work.tokens; ++token, out += chunk_bytes) {
      const int row = work.output_row(token) / args.pairs_per_input;
      if (args.source.in.data != nullptr) {
        RowQuantizer(args.source, row, team).write(inputs, work.head_of(inputs), out, work.tokens * chunk_bytes);
        continue;
      }
      const uint8_t* from = row_of(inputs, row, work.head_of(inputs));
      for (int offset = 16 * thread(); offset < job.chunks * chunk_bytes; offset += 16 * kBlockThreads) {
        const int chunk = inputs.halves ? offset / int{sizeof(HalfInputs)} : offset / int{sizeof(ByteInputs)};
        copy_async(out + offset + chunk * (work.tokens - 1) * chunk_bytes, from + offset);
      }
    }
    commit_copies();
    wait_for_copies<0>();
    __syncthreads();
  }

  QUERN_DEVICE static void write_results(const Args& args, BlockWork work, const float* sums) {
    const JobArgs& job = args.jobs[work.job];
    const int band_warps = job.operand_count * job.segments;
    const int block_rows = kWarps / band_warps * kBandRows;
    const int token = 4 * thread() / block_rows;
    const int own_row = 4 * thread() % block_rows;
    if (4 * kWarpLanes * warp() >= work.tokens * block_rows) return;
    const Epilogue epilogue(job, work.expert, work.output_row(token), work.block * block_rows + own_row,
                            token < work.tokens);
    epilogue.finish([&](int operand) {
      const float* first = sums + (own_row / kBandRows * band_warps + operand * job.segments) * kWarpSums +
                           token * kSumsStride + own_row % kBandRows;
      Four total = four_at(first);
      for (int segment = 1; segment < job.segments; ++segment)
        total = plus(total, four_at(first + segment * kWarpSums));
      return total;
    });
  }

  QUERN_DEVICE static void run(const Args& args, Shared& shared) {
    const BlockWork work = BlockWork::of(args);
    if (work.tokens <= 0) return;
    if (thread() == 0) shared.work = work;
    const JobArgs& job = args.jobs[work.job];
    float* sums = memory_after<float>(shared);
    auto* inputs = reinterpret_cast<uint8_t*>(sums + kWarps * kWarpSums);

    // Warps are numbered [band][operand][segment].
    const int own_warp = same_in_warp(warp());
    const int band_warps = job.operand_count * job.segments;
    const int row = (work.block * kWarps + own_warp) / band_warps * kBandRows;
    const int first_chunk = own_warp % job.segments * job.segment_chunks;
    const int chunks = row < job.rows ? smaller(job.segment_chunks, job.chunks - first_chunk) : 0;
    const MatrixArgs& matrix = job.operands[own_warp % band_warps / job.segments].matrix;
    const LayoutId layout = job.operands[0].matrix.layout;
    const uint8_t* weights = work.band_at(matrix, row < job.rows ? row : 0);

    uint32_t words[kEarlyWords] = {};
    with_layout(layout, [&]<class Piece>(Piece* /*kind*/) {
      weights += first_chunk * Piece::kChunkBytes;
      start_loads<Piece>(weights, chunks, args.prefetch_chunks, words);
    });
    if (args.source.in.data != nullptr) RowQuantizer::prefetch_weights(args.source);
    wait_for_inputs();

    // The residual comes from the L2 cache while the products are made.
    if (job.addend.data != nullptr && own_warp % band_warps == 0 && lane() < 2 * work.tokens &&
        row + lane() % 2 * 8 < job.rows)
      prefetch(row_of(job.addend, work.output_row(lane() / 2)) + work.expert * job.head_stride + row + lane() % 2 * 8);
    gather_inputs(args, work, shared.team, inputs);

    WarpTile<1, 1> tile;
    with_layout(layout, [&]<class Piece>(Piece* /*kind*/) {
      const int stride = work.tokens * int{sizeof(typename Piece::ChunkInputs)};
      add_chunks(weights, chunks, words, matrix.tables, InputPlace<Piece>::in(inputs + first_chunk * stride), stride,
                 tile);
    });
    if (lane_token(0) < kMatvecTokens) tile.flush(sums + warp() * kWarpSums, kSumsStride, true, false);
    __syncthreads();
    write_results(args, shared.work, sums);
  }
};

}  // namespace quern::gpu
