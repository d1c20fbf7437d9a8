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
};

struct Batch {
  const int* count;
  const RowInfo* rows;
  uint8_t* const* pages;
};

struct SnapshotInfo {
  int tokens;
  uint8_t* slot;
};

struct SpanInfo {
  int first_row;
  int tokens;  // 0 for an unused entry
  int position;
  int snapshot_count;
  const SnapshotInfo* snapshots;
  uint8_t* slot;
};

// Numbered as quern::Activation::Kind.
struct ActivationArgs {
  enum Kind { kNone, kSilu, kGelu, kSigmoid, kSoftCap, kSitu } kind;
  float limit;
};

struct NormArgs {
  bool present;
  bool center;
  float epsilon;
  const float* weight;
  const float* bias;
};

// The inputs of products: some columns of norm(in), as ByteInputs or HalfInputs.
struct PrepareArgs {
  Batch batch;
  int rows_per_token;
  Rows in;
  int width;
  NormArgs norm;
  int first_column;
  int columns;
  bool halves;
  uint8_t* out;
};

// activation(scale * weights x + bias)
struct FactorArgs {
  const uint8_t* weights;
  int64_t band_bytes;
  int64_t expert_bytes;
  LayoutId layout;
  uint32_t levels[4];
  const uint8_t* inputs;  // prepared
  float scale;
  const float* expert_scales;
  const float* bias;
  ActivationArgs activation;
};

// out (+)= the product of the factors.
struct JobArgs {
  FactorArgs factors[2];
  int factor_count;
  int rows;
  int chunks;
  int splits;  // how many warps share a band
  int end_block;
  bool add;
  Rows out;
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

inline constexpr int kMostJobs = 4;
inline constexpr int kNarrowTokens = 8;
inline constexpr int kWideTokens = 32;
inline constexpr int kWideBands = 2;
// With one token, each block prepares the inputs for itself, if they fit in this.
inline constexpr int kOwnInputBytes = 36 << 10;

// How far the blocks of one launch have got with preparing its rows of inputs. Zero when a step starts.
struct Preparation {
  int claimed;
  int done;
};

// The grid is (blocks of bands, tiles of tokens).
struct MultiplyArgs {
  Batch batch;
  ExpertLists lists;  // if it has experts, the grid's tiles are its tiles, and rows of `out` are pairs
  int pairs_per_input;
  bool prepares_own;         // each block prepares its one token for itself
  Preparation* preparation;  // if not null, the blocks share that work
  PrepareArgs prepare;
  JobArgs jobs[kMostJobs];
};

struct CombineArgs {
  Batch batch;
  Rows in;
  int width;  // of one run that is normalised alone; the grid is (rows, runs)
  NormArgs norm;
  Rows gate;
  bool one_gate;
  ActivationArgs gate_activation;
  Rows plus;
  float scale;
  Rows out;
};

inline constexpr int kMostCandidates = 32;

struct BlendArgs {
  Batch batch;
  Rows candidates[kMostCandidates];
  int count;
  int width;
  NormArgs norm;
  Rows out;
};

// Moves the wanted rows to the top.
struct GatherArgs {
  Batch wanted;
  Rows rows;
};

inline constexpr int kMostHeadWidth = 640;

struct HeadArgs {
  Rows in;
  int width;
  NormArgs norm;
  const double* turns;  // for each of the rope's pairs
  int pairs;
  bool adjacent;
  float magnitude;
};

// The keys or the values in a page: [head][position][`stride` bytes]. A position has its features as F16, or as signed
// bytes followed by an F16 scale for each 32.
struct CacheArgs {
  int64_t offset;
  int stride;
  int width;
  int padded_width;
  bool bytes;
};

struct StoreKvArgs {
  Batch batch;
  int table;
  int heads;
  HeadArgs given[2];  // keys, then values
  CacheArgs cache[2];
};

inline constexpr int kHeadsTogether = 4;
inline constexpr int kAttentionSplits = 8;

// The grid is (rows, groups of up to kHeadsTogether query heads on one cache head, splits).
struct AttentionArgs {
  Batch batch;
  int table;
  int window;  // 0 for none
  int group;   // query heads for each of the cache's
  HeadArgs queries;
  float scale;
  CacheArgs keys;
  CacheArgs values;
  float* partial;  // [row][head][split][largest score, total weight, features]
  int heads;
  int* arrivals;  // [row][head]; zero between ops
  Rows out;
};

inline constexpr int kMostTaps = 16;

// The state is [earlier input][channel].
struct ConvolveArgs {
  const SpanInfo* spans;
  int64_t state_offset;
  int channels;
  int taps;
  const float* weights;
  ActivationArgs activation;
  Rows in;
  Rows in_gate;
  Rows out_gate;
  Rows out;
};

inline constexpr int kMostDeltaWidth = 128;
inline constexpr int kDeltaColumns = 32;

// The state is [head][value feature][key feature], and the grid is (spans, heads, columns / kDeltaColumns).
struct DeltaRuleArgs {
  const SpanInfo* spans;
  int64_t state_offset;
  int width;
  int key_heads;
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
  Rows out;
};

inline constexpr int kMostExperts = 1024;

struct RouteArgs {
  Batch batch;
  ExpertLists lists;
  int tile_tokens;
  Rows router;
  bool sigmoid;
  bool renormalize;
  int chosen;
  float scale;
  const float* choice_bias;
  float* weights;     // for each pair
  int* experts_read;  // a running count, for profiles
};

struct MixArgs {
  Batch batch;
  ExpertLists lists;
  int chosen;
  int width;
  const float* weights;
  Rows products;  // a row for each pair
  bool add;
  Rows out;
};

inline constexpr int kMostLikeliest = 64;

struct Likely {
  float logit;
  int32_t token;  // in a row's first entry, -1 says that the host must look at all the logits
};

struct SelectArgs {
  Batch batch;
  Rows logits;
  int vocabulary;
  const int* count;
  Likely* out;  // `count` for each row
};

// In the order of kernels/list.h.
enum class Kernel {
  kPrepare,
  kMultiplyNarrow,
  kMultiplyWide,
  kCombine,
  kBlend,
  kGather,
  kStoreKv,
  kAttention,
  kConvolve,
  kDeltaRule,
  kRoute,
  kMix,
  kSelect,
};

}  // namespace quern::gpu
