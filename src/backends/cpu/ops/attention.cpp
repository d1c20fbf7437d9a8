// Cuts attention into work items. Where there are blocks of queries enough, each is one item. Otherwise an item is one
// KV split of a block, and a second loop merges each query's partial results in order. That goes in rounds, so that the
// scratch depends on the threads and not on the context.
#include <algorithm>
#include <span>
#include <vector>

#include "backends/cpu/ops/attention_block.h"
#include "backends/cpu/ops/stage.h"

namespace quern::cpu {
namespace {

constexpr int kMinBlockQueries = 2;
// For each thread: the blocks below which KV splits become items, and the room for a round's partial results.
constexpr int kFewBlocks = 4;
constexpr int64_t kPartialBytes = 512 << 10;

class AttentionStage : public Stage {
 public:
  AttentionStage(const Attention& op, Workspace& workspace)
      : Stage(workspace),
        heads_(work_.program.caches[op.cache].heads),
        sparse_(work_.program.caches[op.cache].is_sparse()),
        attention_(op, workspace, own_) {
    own_queries_ = own_.add<float>(kBlockQueries * attention_.query_stride());
    own_results_ = own_.add<float>(kBlockQueries * attention_.result_stride());
    work_.scratch.reserve_own(own_.end);

    const int64_t threads = work_.pool.size();
    if (threads == 1) return;
    const int64_t queries = std::min(threads * kFewBlocks * kBlockQueries,
                                     int64_t{work_.capacity.step_tokens} * heads_ * attention_.group());
    max_partials_ = std::clamp<int64_t>(threads * kPartialBytes / sizeof(float) / attention_.result_stride(), queries,
                                        queries * ceil_div(work_.capacity.context, kKvSplitTokens));
    Offsets shared;
    shared_queries_ = shared.add<float>(queries * attention_.query_stride());
    shared_results_ = shared.add<float>(queries * attention_.result_stride());
    partials_ = shared.add<float>(max_partials_ * attention_.result_stride());
    work_.scratch.reserve_shared(shared.end);
  }

  std::string name() const override { return "attention"; }

  int64_t plan() override {
    for (int block_queries = kBlockQueries;; block_queries = std::max(block_queries / 2, kMinBlockQueries)) {
      list_blocks(block_queries);
      const bool few = wanted_items() > 1 && std::ssize(blocks_) < kFewBlocks * work_.pool.config().threads;
      round_splits_ =
          few && max_kv_splits_ > 1 ? ceil_div(max_kv_splits_, ceil_div(max_kv_splits_, max_partials_ / queries_)) : 0;
      if (round_splits_ > 0) list_items(0);
      const int64_t items = round_splits_ > 0 ? std::ssize(items_) : std::ssize(blocks_);
      if (items >= wanted_items() || block_queries == kMinBlockQueries) return items;
    }
  }

  WorkDone run() override {
    plan();
    if (round_splits_ > 0) {
      run_rounds();
    } else {
      work_.pool.for_ranges(std::ssize(blocks_), [&](int64_t first, int64_t end, int thread) {
        for (auto left = std::span(blocks_).subspan(first, end - first); !left.empty();)
          left = left.subspan(run_blocks(left, thread));
      });
    }
    WorkDone done;
    for (const Block& block : blocks_) attention_.count(block, done);
    return done;
  }

 private:
  struct Block : QueryBlock {
    int first_kv_split;
    int kv_splits;
    int first_slot;  // the queries of the blocks before it

    int start_of(int kv_split) const { return (first_kv_split + kv_split) * kKvSplitTokens; }
  };
  struct Item {
    const Block* block;
    int kv_split;
  };

  void list_blocks(int most_queries) {
    // Whole tokens, or equal parts of one.
    const int group = attention_.group();
    const int size =
        most_queries >= group ? most_queries / group * group : ceil_div(group, ceil_div(group, most_queries));
    blocks_.clear();
    queries_ = max_kv_splits_ = 0;
    for (const PlacedSpan& span : batch_.spans) {
      for (int head = 0; head < heads_; ++head) {
        // The latest tokens first, so that a loop ends on its lightest items.
        for (int end = span.tokens * group, begin = 0; end > 0; end = begin) {
          // Each token sees other entries of a sparse cache.
          begin = std::max(sparse_ ? (end - 1) / group * group : 0, end - size);
          const QueryBlock block = {&span, head, begin, end - begin};
          const auto seen = attention_.visible(block);
          const int first = seen.begin / kKvSplitTokens;
          const int count = ceil_div(seen.end, kKvSplitTokens) - first;
          blocks_.push_back({block, first, count, queries_});
          queries_ += block.queries;
          max_kv_splits_ = std::max(max_kv_splits_, count);
        }
      }
    }
  }

  // Those of the round that begins with each block's KV split number `first`.
  void list_items(int first) {
    items_.clear();
    for (const Block& block : blocks_) {
      for (int index = first; index < std::min(first + round_splits_, block.kv_splits); ++index)
        items_.push_back({&block, index});
    }
  }

  // Nothing for a block or a KV split past the last.
  BlockAttention::Stored stored(const Item& item) const {
    if (item.block == blocks_.data() + blocks_.size()) return {};
    return attention_.stored(*item.block, item.block->start_of(item.kv_split));
  }

  // Runs the first block, and with it the next heads of the same tokens as far as there is room. A page's heads lie one
  // after another, so it is then read straight through. Returns how many blocks that was.
  size_t run_blocks(std::span<const Block> blocks, int thread) const {
    const Block& first = blocks[0];
    size_t count = 1;
    while (count < std::min<size_t>(blocks.size(), kBlockQueries / first.queries) && blocks[count].span == first.span &&
           blocks[count].first_query == first.first_query)
      ++count;
    blocks = blocks.first(count);
    const auto rows = [&](const Block& block, int64_t offset, int64_t stride) {
      return Rows{work_.scratch.own<float>(thread, offset) + (block.first_slot - first.first_slot) * stride, stride};
    };
    const auto queries = [&](const Block& block) { return rows(block, own_queries_, attention_.query_stride()); };
    const auto results = [&](const Block& block) { return rows(block, own_results_, attention_.result_stride()); };

    for (const Block& block : blocks) attention_.begin(block, queries(block), results(block));
    for (int index = 0; index < first.kv_splits; ++index) {
      for (const Block& block : blocks) {
        const Item next = &block != &blocks.back()      ? Item{&block + 1, index}
                          : index + 1 < first.kv_splits ? Item{&first, index + 1}
                                                        : Item{&block + 1, 0};
        attention_.attend(block, queries(block), block.start_of(index), stored(next), true, results(block), thread);
      }
    }
    for (const Block& block : blocks) attention_.finish(block, results(block));
    return count;
  }

  Rows shared_rows(int64_t offset, int64_t stride, int64_t first) const {
    return {work_.scratch.shared<float>(offset) + first * stride, stride};
  }
  Rows queries_from(int slot) const { return shared_rows(shared_queries_, attention_.query_stride(), slot); }
  Rows results_from(int slot) const { return shared_rows(shared_results_, attention_.result_stride(), slot); }
  // [block][KV split of the round][query]
  Rows partials(const Block& block, int kv_split) const {
    return shared_rows(partials_, attention_.result_stride(),
                       int64_t{block.first_slot} * round_splits_ + kv_split % round_splits_ * block.queries);
  }

  // Calls `work(its block, the query alone, its slot)` for each query.
  template <class Work>
  void for_each_query(const Work& work) const {
    work_.pool.for_each(queries_, [&](int64_t slot, int /*thread*/) {
      const Block& block = *(std::ranges::upper_bound(blocks_, slot, {}, &Block::first_slot) - 1);
      const int index = slot - block.first_slot;
      work(block, QueryBlock{block.span, block.head, block.first_query + index, 1}, block.first_slot + index);
    });
  }

  void run_rounds() {
    for_each_query([&](const Block& /*block*/, const QueryBlock& query, int slot) {
      attention_.begin(query, queries_from(slot), results_from(slot));
    });
    for (int first = 0; first < max_kv_splits_; first += round_splits_) {
      list_items(first);
      work_.pool.for_each(std::ssize(items_), [&](int64_t item, int thread) {
        const auto [block, index] = items_[item];
        const auto next = item + 1 < std::ssize(items_) ? stored(items_[item + 1]) : BlockAttention::Stored{};
        attention_.attend(*block, queries_from(block->first_slot), block->start_of(index), next, false,
                          partials(*block, index), thread);
      });
      const int end = first + round_splits_;
      for_each_query([&](const Block& block, const QueryBlock& query, int slot) {
        for (int index = first; index < std::min(end, block.kv_splits); ++index)
          attention_.merge(results_from(slot).data, partials(block, index)[slot - block.first_slot]);
        if (end >= max_kv_splits_) attention_.finish(query, results_from(slot));
      });
    }
  }

  int heads_;  // of the cache
  bool sparse_;
  Offsets own_;
  BlockAttention attention_;
  // Offsets in the scratch.
  int64_t own_queries_ = 0;
  int64_t own_results_ = 0;
  int64_t shared_queries_ = 0;
  int64_t shared_results_ = 0;
  int64_t partials_ = 0;
  int64_t max_partials_ = 0;

  std::vector<Block> blocks_;
  int queries_ = 0;        // of all blocks
  int max_kv_splits_ = 0;  // of any block
  int round_splits_ = 0;   // of each block in a round; 0 if blocks are items
  std::vector<Item> items_;
};

}  // namespace

std::unique_ptr<Stage> make_stage(const Attention& op, Workspace& workspace) {
  return std::make_unique<AttentionStage>(op, workspace);
}

}  // namespace quern::cpu
