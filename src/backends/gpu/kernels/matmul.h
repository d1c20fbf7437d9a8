// The tiled matmul, for prompts and batches.
//
// Each warp takes its own bands, straight from memory to its registers, times all the block's tokens. Their inputs are
// copied to shared memory a chunk at a time, ahead of their use. Before those buffers lie the sums of the segments that
// are done, as [token][row]. With two operands, the first half of the warps has the first.
#pragma once

#include "backends/gpu/kernels/matmul_job.h"

namespace quern::gpu {

// Each layout has its own kernels, since in a shared one all would spill the registers that the largest lacks.
template <TileSize kSize, LayoutId kId>
struct Matmul {
  static constexpr int kBands = kTileShapes[kSize].bands;
  static constexpr int kTokens = kTileShapes[kSize].tokens;
  static constexpr int kStages = kTileShapes[kSize].stages;
  static constexpr int kWarpRows = kBands * kBandRows;
  static constexpr int kSumsStride = kWarps * kWarpRows + kSumsPadding;
  static constexpr int kCopiers = kBlockThreads / kTokens;  // for each token
  // How far ahead of its loads a warp brings weights to the L2 cache.
  static constexpr int kPrefetchChunks = 6;

  using Args = MatmulArgs;
  using Shared = BlockWork;
  using Piece = gpu::Piece<kId>;
  using Tile = WarpTile<kBands, kTokens / kTileTokens>;

  // Two blocks on a multiprocessor would not leave enough registers for 64 tokens, or for F32 weights.
  static constexpr int kBlocksTogether = kSize == kSmallTile && Piece::kBits < 32 ? 2 : 1;

  // One warp's view of the block's work.
  struct Walk {
    CodeTables tables;
    const uint8_t* weights;  // at chunk `begin`
    bool has_rows;
    int64_t next_band;
    uint8_t* buffers;
    int tile_tokens;
    bool full;
    int begin;
    int end;
  };

  static constexpr int kInputBytes = sizeof(typename Piece::ChunkInputs);

  // From a chunk's buffer to the next one's.
  QUERN_DEVICE static int buffer_step(const Walk& walk, int chunk) {
    return ((chunk - walk.begin + 1) % unsigned{kStages} == 0 ? 1 - kStages : 1) * (walk.tile_tokens * kInputBytes);
  }

  // A few threads copy each token's inputs, chunk after chunk.
  class Copier {
   public:
    QUERN_DEVICE Copier(const Walk& walk, const uint8_t* row)
        : from_(row + walk.begin * kInputBytes + first()),
          to_(walk.buffers + thread() / kCopiers * kInputBytes + first()) {}

    QUERN_DEVICE void copy(const Walk& walk, int chunk) {
      if (chunk < walk.end && (walk.full || thread() < kBlockThreads / 2)) {
        QUERN_UNROLL
        for (int offset = 0; offset < Piece::kInputBytes; offset += 16 * kCopiers) {
          if (first() + offset < Piece::kInputBytes) copy_async(to_ + offset, from_ + offset);
        }
      }
      from_ += kInputBytes;
      to_ += buffer_step(walk, chunk);
      commit_copies();
    }

   private:
    QUERN_DEVICE static int first() { return thread() % kCopiers * 16; }

    const uint8_t* from_;
    uint8_t* to_;
  };

  // `line` is the lane's 128 bytes of a chunk.
  QUERN_DEVICE static void prefetch_chunk(const uint8_t* line, int64_t next_band) {
    QUERN_UNROLL
    for (int band = 0; band < kBands; ++band) {
      QUERN_UNROLL
      for (int offset = 0; offset < Piece::kChunkBytes; offset += 128 * kWarpLanes) {
        if (offset + 128 * lane() < Piece::kChunkBytes) prefetch_far(line + band * next_band + offset);
      }
    }
  }

  // Where registers allow, the next chunk's weights are loaded before this one's are used; else after. F32 weights fill
  // so many that they are loaded only as they are needed.
  QUERN_DEVICE static void add_chunks(const Walk& walk, const uint8_t* inputs, int segment_chunks, float* sums) {
    constexpr bool kLoadsAhead = kSize == kSmallTile ? !Piece::kFloats : Piece::kBits < 32;
    constexpr bool kLoadsLate = Piece::kBits == 32;
    Copier copier(walk, inputs);
    QUERN_ROLLED
    for (int stage = 0; stage < kStages - 1; ++stage) copier.copy(walk, walk.begin + stage);
    auto place = Piece::Place::in(walk.weights, line());
    auto given = InputPlace<Piece>::in(walk.buffers);
    ChunkWeights<Piece, kBands> next = {};
    if (!kLoadsLate) next.load(place, walk.next_band);
    Tile tile;
    for (int chunk = walk.begin; chunk < walk.end;) {
      const bool is_first = chunk == walk.begin;
      const int segment_end = smaller(chunk + segment_chunks, walk.end);
      QUERN_ROLLED
      for (; chunk < segment_end; ++chunk) {
        wait_for_copies<kStages - 2>();
        __syncthreads();
        copier.copy(walk, chunk + kStages - 1);
        if (!walk.has_rows) continue;
        if (chunk + kPrefetchChunks < walk.end)
          prefetch_chunk(place.low + (128 * lane() - Piece::low_offset(line())) + kPrefetchChunks * Piece::kChunkBytes,
                         walk.next_band);
        // The last chunk is loaded twice, which is cheaper than a branch.
        const auto later = place + (chunk + 1 < walk.end ? Piece::kChunkBytes : 0);
        ChunkWeights<Piece, kBands> current = next;
        if (kLoadsAhead) next.load(later, walk.next_band);
        QUERN_UNROLL
        for (int step = 0; step < kSteps; step += 2) {
          if (kLoadsLate) current.load(place, walk.next_band);
          tile.add(current, step, walk.tables, given, walk.full);
        }
        if (!kLoadsAhead && !kLoadsLate) next.load(later, walk.next_band);
        place = later;
        given = given + buffer_step(walk, chunk);
      }
      tile.flush(sums, kSumsStride, walk.full, !is_first);
    }
  }

  QUERN_DEVICE static void write_results(const Args& args, BlockWork work, const float* sums) {
    const JobArgs& job = args.jobs[work.job];
    const int block_rows = kWarps / job.operand_count * kWarpRows;
    const int own_row = 4 * thread() % block_rows;
    const int row = work.block * block_rows + own_row;
    QUERN_ROLLED
    for (int first = 0; first < work.tokens; first += 4 * kBlockThreads / block_rows) {
      const int token = first + 4 * thread() / block_rows;
      const auto sums_of = [&](int operand) {
        return four_at(sums + token * kSumsStride + operand * block_rows + own_row);
      };
      if (!args.split_k) {
        Epilogue(job, work.expert, work.output_row(token), row, token < work.tokens).finish(sums_of);
        continue;
      }
      for (int operand = 0; operand < job.operand_count && token < work.tokens && row < job.rows; ++operand)
        four_at(partial_of(job, work.output_row(token), blockIdx.z, operand) + row) = sums_of(operand);
    }
  }

  QUERN_DEVICE static void run(const Args& args, Shared& shared) {
    const BlockWork work = BlockWork::of(args);
    const JobArgs& job = args.jobs[work.job];
    if (work.tokens <= 0 || static_cast<int>(blockIdx.z) >= job.segments) return;
    if (thread() == 0) shared = work;
    float* sums = memory_after<float>(shared);

    const int own_warp = same_in_warp(warp());
    const int operand_warps = kWarps / job.operand_count;
    const int row = (work.block * operand_warps + own_warp % operand_warps) * kWarpRows;
    const MatrixArgs& matrix = job.operands[own_warp / operand_warps].matrix;
    const int begin = blockIdx.z * job.segment_chunks;
    const uint8_t* inputs =
        row_of(job.inputs, work.output_row(thread() / kCopiers) / args.pairs_per_input, work.head_of(job.inputs));
    const bool full = !Tile::kSkipsHalf || work.tokens > kTokens / 2;
    // A band that does not exist repeats the one before.
    const Walk walk = {matrix.tables,
                       work.band_at(matrix, row < job.rows ? row : 0) + begin * Piece::kChunkBytes,
                       row < job.rows,
                       row + kBandRows < job.rows ? matrix.band_bytes : 0,
                       reinterpret_cast<uint8_t*>(sums + args.tile_tokens * kSumsStride),
                       args.tile_tokens,
                       full,
                       begin,
                       args.split_k ? smaller(begin + job.segment_chunks, job.chunks) : job.chunks};
    for (int band = 0; band < kBands && walk.has_rows; ++band) {
      prefetch_for_warp(walk.weights + band * walk.next_band,
                        smaller(walk.end - begin, larger(args.prefetch_chunks, kPrefetchChunks)) * Piece::kChunkBytes);
    }
    wait_for_inputs();

    add_chunks(walk, inputs, job.segment_chunks, sums + own_warp * kWarpRows);
    __syncthreads();
    write_results(args, shared, sums);
  }
};

}  // namespace quern::gpu
