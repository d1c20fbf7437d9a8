// The indexer of sparse attention. Tokens that have more entries than the budget are taken in rounds, so that the
// scratch does not grow with the step. A round scores entries, with some pages of them for a few tokens as a work item,
// and then picks each token's best.
#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <vector>

#include "backends/cpu/ops/entry_gather.h"
#include "backends/cpu/ops/stage.h"
#include "base/error.h"

namespace quern::cpu {
namespace {

constexpr int kMinRoundTokens = 32;
// These share the gathering of a page.
constexpr int kItemTokens = 8;
constexpr int kItemEntries = 4 * kPageTokens;
// Entries are numbered by floats, which hold every whole number up to this.
constexpr int kMaxEntries = 1 << 24;

// Rises with the score, and gives NaN a place too.
uint32_t rank_of(float score) {
  const auto bits = std::bit_cast<uint32_t>(score + 0.0F);  // which turns -0 into 0
  return bits >> 31 != 0 ? ~bits : bits | 0x80000000;
}

// A radix select finds the lowest rank that is still chosen, a byte at a time, and how many of that rank are.
void pick_best(std::span<const float> scores, int budget, float* out) {
  uint32_t lowest = 0;
  uint32_t known_bits = 0;
  int ties = budget;
  for (int shift = 24; shift >= 0; shift -= 8) {
    std::array<int, 256> counts = {};
    for (const float score : scores) {
      const uint32_t rank = rank_of(score);
      if ((rank & known_bits) == lowest) ++counts[rank >> shift & 255];
    }
    uint32_t byte = 255;
    while (counts[byte] < ties) ties -= counts[byte--];
    lowest |= byte << shift;
    known_bits |= 255U << shift;
  }
  for (size_t entry = 0; entry < scores.size(); ++entry) {
    const uint32_t rank = rank_of(scores[entry]);
    if (rank > lowest || (rank == lowest && ties-- > 0)) *out++ = static_cast<float>(entry);
  }
}

class IndexerStage : public Stage {
 public:
  IndexerStage(const Indexer& op, Workspace& workspace)
      : Stage(workspace),
        op_(op),
        cache_(work_.program.caches[op.cache]),
        heads_(op.queries.width / cache_.key_width),
        round_tokens_(std::min(work_.capacity.step_tokens, std::max(kMinRoundTokens, work_.pool.size()))),
        score_stride_(round_up(cache_.entries_up_to(work_.capacity.context - 1), kPageTokens)),
        ones_(heads_, 1.0F),
        gather_(work_.caches[op.cache], work_, own_) {
    if (score_stride_ > kMaxEntries)
      fail("this model's sparse attention allows a context of at most {} tokens", int64_t{kMaxEntries} * cache_.stride);
    keys_offset_ = own_.add<uint16_t>(kPageTokens * round_up(cache_.key_width, EntryGather::kSquare));
    products_offset_ = own_.add<float>(kAttentionRows * kPageTokens);
    work_.scratch.reserve_own(own_.end);
    Offsets shared;
    shared.add<float>(int64_t{round_tokens_} * op.queries.width);
    scores_offset_ = shared.add<float>(round_tokens_ * score_stride_);
    work_.scratch.reserve_shared(shared.end);
  }

  std::string name() const override { return "indexer"; }

  // Those of the first round.
  int64_t plan() override {
    rows_.clear();
    for (int row = 0; row < batch_.rows(); ++row) {
      if (entries_of(row) > op_.out.width) rows_.push_back(row);
    }
    begin_round(0);
    return std::ssize(items_);
  }

  WorkDone run() override {
    plan();
    work_.pool.for_each(batch_.rows(), [&](int64_t row, int /*thread*/) {
      const std::span out(work_.buffers[op_.out][row], op_.out.width);
      for (int i = 0, entries = entries_of(row); i < op_.out.width; ++i)
        out[i] = static_cast<float>(i < entries ? i : -1);
    });
    for (size_t first = 0; !round_.empty(); begin_round(first += round_tokens_)) run_round();

    WorkDone done;
    for (const int row : rows_) {
      const bool is_last = row + 1 == batch_.rows() || batch_.span_of_row[row + 1] != batch_.span_of_row[row];
      done.add(is_last ? entries_of(row) * work_.caches[op_.cache].key_part().row_bytes : 0,
               int64_t{entries_of(row)} * op_.queries.width, true);
    }
    return done;
  }

 private:
  // Consecutive tokens of one sequence, numbered within the round.
  struct Item {
    int first_token;
    int end_token;
    int first_entry;
  };

  int entries_of(int row) const { return cache_.entries_up_to(batch_.positions[row]); }
  float* queries_of(int64_t token) const { return work_.scratch.shared<float>() + token * op_.queries.width; }
  float* scores_of(int64_t token) const { return work_.scratch.shared<float>(scores_offset_) + token * score_stride_; }

  void begin_round(size_t first) {
    round_ = std::span(rows_).subspan(std::min(first, rows_.size()));
    round_ = round_.first(std::min<size_t>(round_.size(), round_tokens_));
    items_.clear();
    for (int begin = 0, end = 1; begin < std::ssize(round_); begin = end++) {
      while (end < std::ssize(round_) && end - begin < kItemTokens &&
             batch_.span_of_row[round_[end]] == batch_.span_of_row[round_[begin]])
        ++end;
      for (int entry = 0; entry < entries_of(round_[end - 1]); entry += kItemEntries)
        items_.push_back({begin, end, entry});
    }
  }

  void run_round() {
    const int width = cache_.key_width;
    work_.pool.for_each(std::ssize(round_), [&](int64_t token, int /*thread*/) {
      for (int head = 0; head < heads_; ++head)
        work_.prepare_head(op_.query_transform, op_.queries, round_[token], head, width,
                           queries_of(token) + head * width);
    });
    work_.pool.for_each(std::ssize(items_), [&](int64_t item, int thread) { score(items_[item], thread); });
    work_.pool.for_each(std::ssize(round_), [&](int64_t token, int /*thread*/) {
      const int row = round_[token];
      pick_best({scores_of(token), static_cast<size_t>(entries_of(row))}, op_.out.width, work_.buffers[op_.out][row]);
    });
  }

  // A token also scores the few entries that only the item's later tokens have, and leaves them out of its choice.
  void score(const Item& item, int thread) const {
    const int last_row = round_[item.end_token - 1];
    const int end = std::min(item.first_entry + kItemEntries, entries_of(last_row));
    auto* keys = work_.scratch.own<uint16_t>(thread, keys_offset_);
    auto* products = work_.scratch.own<float>(thread, products_offset_);
    for (int first = item.first_entry; first < end; first += kPageTokens) {
      std::array<int, kPageTokens> positions = {};
      const int count = std::min(kPageTokens, end - first);
      for (int i = 0; i < count; ++i) positions[i] = cache_.position_of(first + i);
      gather_.gather(batch_.spans[batch_.span_of_row[last_row]], 0, std::span(positions).first(count), {keys}, thread);
      for (int token = item.first_token; token < item.end_token; ++token) {
        const float* weights = op_.weights ? work_.buffers[*op_.weights][round_[token]] : ones_.data();
        float* sums = scores_of(token) + first;
        std::fill_n(sums, kPageTokens, 0.0F);
        for (int head = 0; head < heads_; head += kAttentionRows) {
          const int rows = std::min(kAttentionRows, heads_ - head);
          kernels_.gemm_f16[rows - 1]({queries_of(token) + head * cache_.key_width, cache_.key_width, keys,
                                       cache_.key_width, kPageTokens, products, kPageTokens, false});
          kernels_.add_rectified(products, weights + head, rows, sums);
        }
      }
    }
  }

  const Indexer& op_;
  const KvCache& cache_;
  int heads_;
  int round_tokens_;
  int64_t score_stride_;
  std::vector<float> ones_;
  Offsets own_;
  EntryGather gather_;
  int64_t keys_offset_;
  int64_t products_offset_;
  int64_t scores_offset_;

  std::vector<int> rows_;  // of the tokens that have to choose
  std::span<const int> round_;
  std::vector<Item> items_;
};

}  // namespace

std::unique_ptr<Stage> make_stage(const Indexer& op, Workspace& workspace) {
  return std::make_unique<IndexerStage>(op, workspace);
}

}  // namespace quern::cpu
