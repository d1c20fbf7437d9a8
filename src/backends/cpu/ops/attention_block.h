// Flash attention for one block of queries, one KV split at a time. attention.cpp shares that work among the threads.
#pragma once

#include <array>
#include <optional>

#include "backends/cpu/ops/entry_gather.h"
#include "backends/cpu/workspace.h"

namespace quern::cpu {

// Eight tiles: enough that a KV split is mostly read from L1 or L2, and few enough to spread a prompt over threads.
inline constexpr int kBlockQueries = 8 * kAttentionRows;

// Queries that read one KV head of one sequence, so that keys and values are read once for all of them. A span's
// queries are numbered token by token, and within a token by the heads of the GQA group.
struct QueryBlock {
  const PlacedSpan* span;
  int head;
  int first_query;
  int queries;
};

// A result is a row of a query's weighted values, followed by their SoftmaxSums. A total of zero marks one that has
// seen nothing.
//
// With a sparse cache, a block has the queries of one token. Its positions are then those in the list of the entries
// that the token sees, and each KV split of that list is gathered.
class BlockAttention {
 public:
  struct Range {
    int begin;
    int end;
  };
  static constexpr int kKvSplitPages = kKvSplitTokens / kPageTokens;
  // One head's keys and values in each page of a KV split; null for a page that is not seen.
  using Stored = std::array<const uint8_t*, kKvSplitPages>;

  // Takes the start of each thread's scratch, and leaves `own` at the end of that.
  BlockAttention(const Attention& op, Workspace& workspace, Offsets& own);

  int group() const { return group_; }
  int query_stride() const { return query_stride_; }
  int result_stride() const { return result_stride_; }
  // The positions that any of the queries sees.
  Range visible(const QueryBlock& block) const;
  // Only the last block of a KV head counts its bytes, or with a sparse cache the last of each token.
  void count(const QueryBlock& block, WorkDone& done) const;

  // Writes the queries as `attend` reads them, and their results before any KV split.
  void begin(const QueryBlock& block, Rows queries, Rows results) const;
  // Where the block's KV split that begins at position `start` is stored.
  Stored stored(const QueryBlock& block, int start) const;
  // Takes the queries over that KV split, and merges the outcome into `results` or writes it there. Meanwhile it
  // prefetches `next`.
  void attend(const QueryBlock& block, Rows queries, int start, const Stored& next, bool merges, Rows results,
              int thread) const;
  void merge(float* result, float* more) const;
  // Turns the results into the op's output.
  void finish(const QueryBlock& block, Rows results) const;

 private:
  // Each page's keys and values, as F16 or as floats.
  struct KvSplit {
    int start;
    const void* keys[kKvSplitPages];
    const void* values[kKvSplitPages];
  };
  // The same part of each page of a KV split, which some GEMMs prefetch between them.
  struct Prefetch {
    Stored pages = {};
    int at = 0;
    int end = 0;
    int pace = 0;

    void hand_to(SmallGemm& product);
  };

  // Of the entries of a sparse cache, the first that a token sees are in chosen blocks, and the rest follow each other.
  struct SeenEntries {
    int in_blocks;
    int first_of_rest;
    int count;
  };

  SoftmaxSums& sums_of(float* result) const { return *reinterpret_cast<SoftmaxSums*>(result + value_width_); }
  Range visible(const Span& span, int first_token, int last_token) const;
  SeenEntries seen_entries(int position) const;
  KvSplit gather_kv_split(const QueryBlock& block, int start, int thread) const;
  static Prefetch plan_prefetch(const Stored& pages, int begin, int end, int elements);
  KvSplit open_kv_split(const QueryBlock& block, const Stored& pages, int start, int thread) const;
  const void* open_keys(const uint8_t* keys, int page, int thread) const;
  const void* open_values(const uint8_t* values, const void* keys, int page, int tokens, int thread) const;
  void score(int rows, Range seen, Rows queries, const KvSplit& kv_split, Prefetch& prefetch, float* scores) const;
  void add_distance_bias(const float* query, int position, Range seen, int start, float* scores) const;
  void weigh(const QueryBlock& tile, Rows queries, int start, float* scores, Rows results) const;
  void mix(int rows, Range seen, const float* weights, const KvSplit& kv_split, Prefetch& prefetch, Rows results) const;

  const Attention& op_;
  const Workspace& work_;
  const Kernels& kernels_;
  const KvCache& cache_;
  const KvPages& pages_;
  int group_;
  int value_width_;  // padded
  int strip_width_;  // an opened page of values is [strip][token][up to this many features]
  int bias_width_;   // the features of a DistanceBias, which follow a query's own
  int key_room_;     // features of an opened page of keys
  int query_stride_;
  int result_stride_;
  int64_t scores_offset_;
  int64_t tile_offset_;
  int64_t keys_offset_;
  int64_t values_offset_;
  std::optional<EntryGather> gather_;
};

}  // namespace quern::cpu
