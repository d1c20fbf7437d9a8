// Flash attention with split KV. A block is the queries that read one KV head of one sequence: a few tokens times the
// query heads of a GQA group. It walks the cache one KV split at a time, so keys and values are read once for all of
// them.
#include <algorithm>
#include <limits>

#include "backends/cpu/ops/stage.h"

namespace quern::cpu {
namespace {

// Eight tiles: enough that a KV split is mostly read from L1 or L2, and few enough to spread a prompt over threads.
constexpr int kBlockQueries = 8 * kAttentionRows;
constexpr int kKvSplitPages = kKvSplitTokens / kPageTokens;

class AttentionStage : public Stage {
 public:
  AttentionStage(const Attention& op, Workspace& workspace)
      : Stage(workspace),
        op_(op),
        cache_(work_.program.caches[op.cache]),
        pages_(work_.caches[op.cache]),
        group_(op.queries.width / cache_.key_width / cache_.heads),
        block_tokens_(std::max(1, kBlockQueries / group_)),
        window_(cache_.windowed ? work_.program.window : std::numeric_limits<int>::max()),
        value_width_(pages_.padded_value_width()),
        query_stride_(round_up(cache_.key_width, 32) + 16),
        result_stride_(value_width_ + 16) {
    Offsets own;
    own.add<float>(block_tokens_ * group_ * query_stride_);
    results_offset_ = own.add<float>(block_tokens_ * group_ * result_stride_);
    scores_offset_ = own.add<float>(kAttentionRows * kKvSplitTokens);
    tile_offset_ = own.add<float>(kAttentionRows * result_stride_);
    keys_offset_ = own.add<float>(kKvSplitTokens * cache_.key_width);
    values_offset_ = own.add<float>(kKvSplitTokens * value_width_);
    work_.scratch.reserve_own(own.end);
    // Room for one token that sees a full context. Steps with more than that have work enough without splitting.
    max_partials_ =
        (std::min(work_.capacity.context, window_) / kKvSplitTokens + 2) * static_cast<int64_t>(group_) * cache_.heads;
    work_.scratch.reserve_shared(sizeof(float) * max_partials_ * result_stride_);
  }

  std::string name() const override { return "attention"; }

  WorkDone run() override {
    const WorkDone done = list_blocks();
    const Block& last = blocks_.back();
    const int64_t kv_splits = last.first_item + last.kv_splits;
    const bool split = std::ssize(blocks_) < 4 * work_.pool.size() && kv_splits > std::ssize(blocks_) &&
                       work_.pool.size() > 1 && last.first_partial + last.kv_splits * last.queries <= max_partials_;
    if (split)
      work_.pool.for_ranges(kv_splits,
                            [&](int64_t first, int64_t end, int thread) { run_kv_splits(first, end, thread); });
    work_.pool.for_each(std::ssize(blocks_),
                        [&](int64_t block, int thread) { run_block(blocks_[block], split, thread); });
    return done;
  }

 private:
  struct Block {
    const PlacedSpan* span;
    int head;
    int first_row;
    int position;  // of the first token
    int queries;   // token by token
    int first_kv_split;
    int kv_splits;
    int64_t first_item;     // the KV splits of the blocks before it
    int64_t first_partial;  // the same, times their queries
  };
  struct Range {
    int begin;
    int end;
  };
  // One page's keys or values, as F16 in place or as floats in scratch.
  struct Operand {
    const void* data = nullptr;
    const void* next = nullptr;  // what is read after it
  };
  struct KvSplit {
    int start;
    Operand keys[kKvSplitPages];
    Operand values[kKvSplitPages];
  };

  WorkDone list_blocks() {
    blocks_.clear();
    WorkDone done;
    int64_t item = 0;
    int64_t partial = 0;
    for (const PlacedSpan& span : batch_.spans) {
      for (int head = 0; head < cache_.heads; ++head) {
        // The latest tokens first, so that a loop ends on its lightest items.
        for (int end = span.tokens; end > 0; end -= block_tokens_) {
          const int first = std::max(0, end - block_tokens_);
          Block block = {&span, head,   span.first_row + first, span.position + first, (end - first) * group_, 0, 0,
                         item,  partial};
          const Range seen = visible(block, 0, block.queries);
          block.first_kv_split = seen.begin / kKvSplitTokens;
          block.kv_splits = ceil_div(seen.end, kKvSplitTokens) - block.first_kv_split;
          blocks_.push_back(block);
          item += block.kv_splits;
          partial += block.kv_splits * block.queries;
          const int64_t positions = seen.end - seen.begin;
          done.add(end == span.tokens ? positions * pages_.bytes_per_token() : 0,
                   positions * block.queries * (cache_.key_width + value_width_), true);
        }
      }
    }
    return done;
  }

  // The positions that any of some queries sees.
  Range visible(const Block& block, int first_query, int queries) const {
    return {std::max(0, block.position + first_query / group_ - window_ + 1),
            block.position + (first_query + queries - 1) / group_ + 1};
  }
  static Range within(Range positions, int start, int count) {
    return {std::clamp(positions.begin - start, 0, count), std::clamp(positions.end - start, 0, count)};
  }

  // A result is a query's weighted values, followed by their SoftmaxSums. A total of zero marks one that saw nothing.
  SoftmaxSums& sums_of(float* result) const { return *reinterpret_cast<SoftmaxSums*>(result + value_width_); }
  Rows partials(const Block& block, int kv_split) const {
    return {work_.scratch.shared<float>() + (block.first_partial + kv_split * block.queries) * result_stride_,
            result_stride_};
  }

  void run_kv_splits(int64_t item, int64_t end, int thread) const {
    for (auto block = std::ranges::upper_bound(blocks_, item, {}, &Block::first_item) - 1; item < end; ++block) {
      prepare_queries(*block, thread);
      for (; item < std::min(end, block->first_item + block->kv_splits); ++item) {
        const int index = item - block->first_item;
        for_each_tile(*block, index, thread, [&](const KvSplit& kv_split, int first, int count) {
          attend(*block, kv_split, first, count, {partials(*block, index)[first], result_stride_}, thread);
        });
      }
    }
  }

  void run_block(const Block& block, bool have_partials, int thread) const {
    const Rows results = {work_.scratch.own<float>(thread, results_offset_), result_stride_};
    const Rows tile = {work_.scratch.own<float>(thread, tile_offset_), result_stride_};
    for (int query = 0; query < block.queries; ++query) {
      std::fill_n(results[query], value_width_, 0.0F);
      sums_of(results[query]) = {-std::numeric_limits<float>::infinity(), 0};
    }
    const auto merge = [&](const Rows& more, int first, int count) {
      for (int i = 0; i < count; ++i) {
        if (sums_of(more[i]).total != 0)
          kernels_.merge(sums_of(results[first + i]), results[first + i], sums_of(more[i]), more[i], value_width_);
      }
    };
    if (!have_partials) prepare_queries(block, thread);
    for (int index = 0; index < block.kv_splits; ++index) {
      if (have_partials) {
        merge(partials(block, index), 0, block.queries);
        continue;
      }
      for_each_tile(block, index, thread, [&](const KvSplit& kv_split, int first, int count) {
        attend(block, kv_split, first, count, tile, thread);
        merge(tile, first, count);
      });
    }
    for (int query = 0; query < block.queries; ++query) {
      float* out = work_.buffers[op_.out][block.first_row + query / group_] +
                   (block.head * group_ + query % group_) * cache_.value_width;
      kernels_.scale(results[query], 1 / sums_of(results[query]).total, cache_.value_width, out);
    }
  }

  void prepare_queries(const Block& block, int thread) const {
    float* out = work_.scratch.own<float>(thread);
    for (int query = 0; query < block.queries; ++query, out += query_stride_) {
      const int row = block.first_row + query / group_;
      const float* in = work_.buffers[op_.queries][row] + (block.head * group_ + query % group_) * cache_.key_width;
      work_.prepare_head(op_.query_transform, in, cache_.key_width, row, out);
      kernels_.scale(out, op_.scale, cache_.key_width, out);
    }
  }

  template <class Work>
  void for_each_tile(const Block& block, int index, int thread, const Work& work) const {
    const KvSplit kv_split = open_kv_split(block, (block.first_kv_split + index) * kKvSplitTokens, thread);
    for (int first = 0, tiles = ceil_div(block.queries, kAttentionRows); tiles > 0; --tiles) {
      const int count = (block.queries - first) / tiles;
      work(kv_split, first, count);
      first += count;
    }
  }

  KvSplit open_kv_split(const Block& block, int start, int thread) const {
    const Range seen = visible(block, 0, block.queries);
    KvSplit kv_split = {start};
    const int after = start + kKvSplitTokens;
    const void* next_keys = after < seen.end ? pages_.keys(*block.span, block.head, after) : nullptr;
    const void* next_values = next_keys;
    Operand* last_keys = nullptr;
    for (int page = kKvSplitPages - 1; page >= 0; --page) {
      const int position = start + page * kPageTokens;
      const Range used = within(seen, position, kPageTokens);
      if (used.begin == used.end) continue;
      const uint8_t* keys = pages_.keys(*block.span, block.head, position);
      const uint8_t* values = pages_.values(*block.span, block.head, position);
      kv_split.keys[page] = {keys, std::exchange(next_keys, keys)};
      kv_split.values[page] = {values, std::exchange(next_values, values)};
      if (last_keys == nullptr) last_keys = &kv_split.keys[page];
      last_keys->next = values;
      if (!pages_.keys_are_f16()) {
        float* floats = work_.scratch.own<float>(thread, keys_offset_) + page * kPageTokens * cache_.key_width;
        pages_.expand_keys(keys, floats);
        kv_split.keys[page].data = floats;
      }
      if (!pages_.values_are_f16()) {
        float* floats = work_.scratch.own<float>(thread, values_offset_) + page * kPageTokens * value_width_;
        pages_.expand_values(values, used.end, floats);
        kv_split.values[page].data = floats;
      }
    }
    return kv_split;
  }

  // One tile of queries over one KV split. A position that only some of them see weighs exactly zero for the others.
  void attend(const Block& block, const KvSplit& kv_split, int first, int count, const Rows& results,
              int thread) const {
    const Range seen = visible(block, first, count);
    float* scores = work_.scratch.own<float>(thread, scores_offset_);
    // Only the first tile waits for memory.
    const auto ahead = [&](const Operand& operand) {
      return first == 0 && operand.next != nullptr ? operand.next : operand.data;
    };

    const auto times_keys = (pages_.keys_are_f16() ? kernels_.gemm_f16 : kernels_.gemm_f32)[count - 1];
    for (int page = 0; page < kKvSplitPages; ++page) {
      const Range used = within(seen, kv_split.start + page * kPageTokens, kPageTokens);
      if (used.begin == used.end) continue;
      times_keys({work_.scratch.own<float>(thread) + first * query_stride_, query_stride_, kv_split.keys[page].data,
                  cache_.key_width, kPageTokens, scores + page * kPageTokens, kKvSplitTokens, false,
                  ahead(kv_split.keys[page])});
    }

    for (int i = 0; i < count; ++i) {
      const Range own = within(visible(block, first + i, 1), kv_split.start, kKvSplitTokens);
      if (own.begin == own.end) std::fill_n(scores + i * kKvSplitTokens, kKvSplitTokens, 0.0F);
      sums_of(results[i]) =
          own.begin == own.end ? SoftmaxSums{} : kernels_.exponentiate(scores + i * kKvSplitTokens, own.begin, own.end);
    }

    const auto times_values = (pages_.values_are_f16() ? kernels_.gemm_f16 : kernels_.gemm_f32)[count - 1];
    const int row_bytes = value_width_ * (pages_.values_are_f16() ? 2 : 4);
    bool started = false;
    for (int page = 0; page < kKvSplitPages; ++page) {
      const Range used = within(seen, kv_split.start + page * kPageTokens, kPageTokens);
      if (used.begin == used.end) continue;
      times_values({scores + page * kPageTokens + used.begin, kKvSplitTokens,
                    static_cast<const uint8_t*>(kv_split.values[page].data) + used.begin * row_bytes,
                    used.end - used.begin, value_width_, results.data, result_stride_, std::exchange(started, true),
                    ahead(kv_split.values[page])});
    }
  }

  const Attention& op_;
  const KvCache& cache_;
  const KvPages& pages_;
  int group_;
  int block_tokens_;
  int window_;
  int value_width_;
  int query_stride_;
  int result_stride_;
  int64_t results_offset_;
  int64_t scores_offset_;
  int64_t tile_offset_;
  int64_t keys_offset_;
  int64_t values_offset_;
  int64_t max_partials_;
  std::vector<Block> blocks_;
};

}  // namespace

std::unique_ptr<Stage> make_stage(const Attention& op, Workspace& workspace) {
  return std::make_unique<AttentionStage>(op, workspace);
}

}  // namespace quern::cpu
