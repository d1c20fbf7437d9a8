// What the host passes to each kernel. Pointers are into the device's memory.
//
// Nothing here changes from step to step: whatever does is in the tables that `Batch` points to. So the launches for a
// size of batch are recorded once and replayed. A grid may be too large, and its spare blocks end at once.
#pragma once

#include <cstdint>

#include "backends/gpu/layouts.h"

namespace quern::gpu {

inline constexpr int kBlockThreads = 256;
inline constexpr int kPagePositions = 64;

struct Rows {
  float* data;  // null for a value that is absent
  int64_t stride;
};

struct RowInfo {
  int position;
  int tables[2];  // where its sequence's pages and window pages begin in `Batch::pages`
  int source;     // its row among all the step's tokens
  int token;
};

struct SnapshotInfo {
  int tokens;
  uint8_t* slot;
};

struct SpanInfo {
  int first_row;
  int tokens;
  int position;
  int snapshot_count;
  const SnapshotInfo* snapshots;
  uint8_t* slot;
};

// Attention takes the softmax of each page alone. It merges the pages of a split in order, and then the splits.
inline constexpr int kSplitPages = 8;
inline constexpr int kSplitPositions = kSplitPages * kPagePositions;

// One split of one row's attention, for the decode kernel.
struct KvSplit {
  int row;
  int position;  // the row's
  int table;     // where its pages begin in `Batch::pages`
  int split;
  int first;  // the row's first entry in this list
  int count;  // and how many it has
};

// Consecutive rows of one sequence, for the prefill kernel.
inline constexpr int kQueryRunTokens = 64;
struct QueryRun {
  int first_row;
  int tokens;
};

template <class Entry>
struct List {
  const Entry* at;
  int count;
};

// The tokens of a step. It is complete before the first kernel starts, so kernels read it before `wait_for_inputs`.
struct Batch {
  int count;
  int top_k;
  const RowInfo* rows;
  uint8_t* const* pages;
  List<SpanInfo> spans;
  List<KvSplit> splits[2];  // for caches without and with a window
  List<QueryRun> runs;
};

// Numbered as quern::Activation::Kind.
struct ActivationArgs {
  enum Kind {
    kNone,
    kSilu,
    kGelu,
    kSigmoid,
    kSoftCap,
    kSitu,
    kGeluErf,
    kReluSquared,
    kSoftplus,
    kClamp,
    kClampedSilu,
    kOaiGate,
    kOaiUp,
  } kind;
  float limit;
};

struct NormArgs {
  bool present;
  bool center;
  float epsilon;
  const float* weight;
  const float* bias;
  bool per_run;  // each head or other run of features has its own weights
};

// Some columns of every row as the inputs of matmuls: [row][head][chunk] of ByteInputs or HalfInputs.
struct Inputs {
  uint8_t* data;  // null if absent
  int first_column;
  int columns;
  bool halves;
  int heads = 1;  // each takes the next `columns`

  bool operator==(const Inputs&) const = default;
};

// Where results go: to floats, to the next matmul's inputs, or to both.
struct Output {
  Rows rows;
  Inputs inputs;
};

// norm(in)
struct Source {
  Rows in;
  int width;
  NormArgs norm;
};

inline constexpr int kMaxJobs = 4;

// The grid is (rows, entries of `inputs`, heads).
struct QuantizeArgs {
  const Batch* batch;
  int rows_per_token;
  Source source;
  Inputs inputs[kMaxJobs];
};

struct MatrixArgs {
  const uint8_t* data;
  int64_t band_bytes;
  int64_t expert_bytes;
  LayoutId layout;
  float scale;  // of the unpacked weights
  CodeTables tables;
};

// activation(scale * matrix x + bias)
struct OperandArgs {
  MatrixArgs matrix;
  float scale;
  const float* expert_scales;
  const float* bias;
  int bias_stride;  // from one expert's to the next
  ActivationArgs activation;
};

// out = the product of the operands, which have one layout; plus `addend` or times `factor`.
//
// A row's chunks are cut into `segments` runs. Each is summed from zero, and their sums are added in order. The cut
// depends only on the op's shape, so every kernel gives a token the same bits.
//
// A job may have a matrix for each of several heads, which lie as experts' do. Their results are `head_stride` apart.
struct JobArgs {
  OperandArgs operands[2];
  int operand_count;
  int rows;
  int heads = 1;
  int head_stride;
  int chunks;
  int segments;
  int segment_chunks;
  Inputs inputs;
  Rows addend;
  Rows factor;
  Output out;
  Rows partial;  // for split-K: a row for each token, as [segment][operand][row of the matrix, in whole bands]
};

// A pair is a token's choice of an expert, numbered token * chosen + choice.
struct ExpertTile {
  int expert;
  int first;  // in the expert's list
};

struct ExpertLists {
  int* counts;  // of each expert's pairs, and then of the tiles; all zero between ops
  int* pairs;   // `capacity` places for each expert
  ExpertTile* tiles;
  int experts;
  int capacity;
};

inline constexpr int kMatvecTokens = 8;

// A tiled matmul's block: `bands` for each warp, times up to `tokens`, whose inputs pass through `stages` buffers.
struct TileShape {
  int bands;
  int tokens;
  int stages;
};
enum TileSize { kSmallTile, kMediumTile, kLargeTile, kTileSizeCount };
inline constexpr TileShape kTileShapes[kTileSizeCount] = {{1, 16, 4}, {1, 64, 2}, {2, 64, 2}};
// Floats after each token's sums in shared memory. They spread a warp's writes over all the banks.
inline constexpr int kSumsPadding = 4;

// The grid is (tiles of tokens, blocks of bands, segments if `split_k`).
struct MatmulArgs {
  const Batch* batch;
  ExpertLists lists;  // if it has experts, the grid's tiles are its tiles, and rows of `out` are pairs
  int pairs_per_input;
  int tile_tokens;
  int prefetch_chunks;  // that each warp asks for while the kernel before is still running
  bool split_k;         // each block sums one segment into `partial`
  Source source;        // if present, each block quantizes the inputs for itself
  int end_blocks[kMaxJobs];
  JobArgs jobs[kMaxJobs];
};

// Ends a split-K matmul. The grid is (rows, blocks that share a row).
struct ReduceArgs {
  const Batch* batch;
  int job_count;
  JobArgs jobs[kMaxJobs];
  // If present, one block has the whole row, and goes on to quantize the next matmul's inputs.
  Source next_source;
  Inputs next_inputs;
};

// Reads embeddings from the output head's packed matrix.
struct LookupArgs {
  const Batch* batch;
  MatrixArgs table;
  float scale;
  int width;
  Rows out;
};

struct ElementwiseArgs {
  const Batch* batch;
  Rows in;
  int width;  // of one run that is normalised alone; the grid is (rows, runs)
  NormArgs norm;
  Rows gate;
  int gate_run;  // the features that share a gate
  ActivationArgs gate_activation;
  Rows plus;
  float scale;
  Rows out;
};

inline constexpr int kMaxCandidates = 32;

struct BlendArgs {
  const Batch* batch;
  Rows candidates[kMaxCandidates];
  int count;
  int width;
  NormArgs norm;
  Rows out;
};

// Moves the wanted rows to the top.
struct GatherArgs {
  const Batch* wanted;
  Rows rows;
};

inline constexpr int kMaxHeadWidth = 640;

struct HeadArgs {
  Rows in;
  int width;
  NormArgs norm;
  const uint64_t* turns;  // for each of the rope's pairs, in units of 2^-64 for each position
  int pairs;
  int first_rotated;
  bool adjacent;
  bool rope_first;
  float magnitude;
};

// The keys or the values in a page, in the order in which lanes load them for the matrix instructions. Each head has:
//
//     keys:    [block of 32 features][position][feature]
//     values:  [block of 32 features][run of 32 positions][feature][position]
//
// They are F16s, or bytes with 128 added. Bytes are followed by an F16 scale for each [block][position].
// A latent cache has only keys, whose first features are also the values. heads.h orders each block's features for
// that.
struct CacheArgs {
  int64_t offset;
  int head_bytes;
  int width;
  int blocks;
  bool bytes;
  bool latent;
};

// F16s as [row][head][whole blocks of features], scaled so that scores are powers of 2.
struct Queries {
  uint16_t* data;
  int heads;
};

// As quern::PositionScale.
struct PositionScaleArgs {
  float growth;  // 0 for none
  int period;
  int offset;
  bool smooth;
};

// Normalises and rotates heads, stores keys and values, and makes queries. The grid is (rows, heads / warps).
struct HeadsArgs {
  const Batch* batch;
  int table;
  int key_heads;  // 0 if there are only queries
  int value_heads;
  HeadArgs given[3];  // keys, values, queries
  CacheArgs cache[2];
  Queries queries;
  float query_scale;
  PositionScaleArgs position_scale;
};

// The query heads that a block of the decode kernel takes together.
inline constexpr int kDecodeHeads = 8;
// Floats after a head's features in a partial result: the largest score, the total weight, and padding.
inline constexpr int kPartialExtra = 4;

// A block takes one slice of the values' features, of 64 or 128.
// The decode grid is (blocks that share the splits, cache heads * tiles of query heads, slices).
// The prefill grid is (cache heads * tiles of 16 queries in a run / warps, runs, slices).
struct AttentionArgs {
  const Batch* batch;
  int table;
  int window;  // 0 for none
  int group;   // query heads for each of the cache's
  Queries queries;
  float score_cap;     // 0 for none
  const float* sinks;  // for each query head, or null
  CacheArgs keys;
  CacheArgs values;
  float* partial;  // [split][head][slice][features and kPartialExtra]
  int* arrivals;   // [row][grid.y][slice]; zero between ops
  Output out;
};

inline constexpr int kMaxTaps = 16;

// The tokens that each thread takes in one pass of a block over a span.
inline constexpr int kCausalConv1dTokens = 4;

// The state is [earlier input][channel]. The grid is (spans, channels / block_channels).
struct CausalConv1dArgs {
  const Batch* batch;
  int64_t state_offset;
  int channels;
  int block_channels;
  int taps;
  const float* weights;
  const float* bias;
  ActivationArgs activation;
  Rows in;
  Rows in_gate;
  Rows out_gate;
  Output out;
};

inline constexpr int kMaxStateRows = 128;
inline constexpr int kStateColumns = 32;

// A recurrence with a matrix for each head, and a column of that for each of the head's results.
// The state is [head][column][row], and the grid is (spans, heads, columns / kStateColumns).
struct MatrixStateArgs {
  const Batch* batch;
  int64_t offset;
  int rows;
  int columns;
  Rows out;
};

struct DeltaRuleArgs {
  MatrixStateArgs state;
  int key_heads;
  int group;  // the consecutive value heads that share a key head
  bool gate_per_feature;
  bool has_floor;
  float floor;
  const float* gate_bias;
  const float* rates;
  Rows queries;
  Rows keys;
  Rows values;
  Rows beta;
  Rows gate;
};

struct SelectiveScanArgs {
  MatrixStateArgs state;
  int group;  // the heads that share `b` and `c`
  const float* step_bias;
  const float* rates;
  const float* skip;
  Rows values;
  Rows b;
  Rows c;
  Rows step;
  Rows gate;
};

inline constexpr int kMaxExperts = 1024;
inline constexpr int kMaxExpertGroups = 64;

struct RouteArgs {
  const Batch* batch;
  ExpertLists lists;
  int tile_tokens;
  Rows router;
  enum Scores { kSoftmax, kSigmoid, kRootOfSoftplus } scores;  // this and what follows is as in quern::Routing
  bool chooses_by_logits;
  bool renormalize;
  float least_total;
  int chosen;
  int groups;
  int chosen_groups;
  int group_best;
  float scale;
  const float* choice_bias;
  float* weights;     // for each pair
  int* experts_read;  // a running count, for profiles
};

struct MixArgs {
  const Batch* batch;
  ExpertLists lists;
  int chosen;
  int width;
  const float* weights;
  Rows products;  // a row for each pair
  bool add;
  Rows out;
};

inline constexpr int kMaxTopK = 64;
inline constexpr int kLogitGroups = kBlockThreads;

struct Likely {
  float logit;
  int32_t token;  // in a row's first entry, -1 says that the host must look at all the logits
};

struct TopKArgs {
  const Batch* batch;
  Rows logits;
  int vocabulary;
  int group_size;
  uint64_t* group_bests;  // [row][group]
  Likely* out;            // `Batch::top_k` for each row, in the host's memory
};

// In the order of kernels/list.h.
enum class Kernel {
  kQuantize,
  kMatvec,
  kReduce,
  kLookup,
  kElementwise,
  kBlend,
  kGather,
  kHeads,
  kDecodeAttention64,
  kDecodeAttention128,
  kDecodeLatent,
  kPrefillAttention64,
  kPrefillAttention128,
  kPrefillLatent,
  kCausalConv1d,
  kDeltaRule,
  kSelectiveScan,
  kRoute,
  kMix,
  kGroupBests,
  kTopK,
  kFirstMatmul,
};

// Whether the registers can hold two chunks of two bands.
constexpr bool has_large_tile(LayoutId id) {
  const Layout& layout = kLayouts[id];
  return layout.group == kStepColumns && layout.entry == 0 && layout.bits + layout.scale_words <= 7;
}

constexpr Kernel matmul_kernel(TileSize size, LayoutId layout) {
  return static_cast<Kernel>(static_cast<int>(Kernel::kFirstMatmul) + size * int{kLayoutCount} + layout);
}

// No kernel that is given more shared memory at its launch has a larger fixed part than this.
inline constexpr int kFixedSharedBytes = 1 << 10;

}  // namespace quern::gpu
