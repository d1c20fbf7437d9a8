// Averages over blocks of positions, by an online softmax. A work item is some output features of one sequence.
//
// State: [largest gate, total, sum][input feature].
#include <algorithm>
#include <limits>

#include "backends/cpu/ops/stage.h"

namespace quern::cpu {
namespace {

constexpr int kItemFeatures = 32;

class PoolBlocksStage : public Stage {
 public:
  PoolBlocksStage(const PoolBlocks& op, Workspace& workspace)
      : Stage(workspace), op_(op), offset_(work_.state.claim(Pool::kSlots, 3 * sizeof(float) * op.in.width)) {}

  std::string name() const override { return "pool blocks"; }

  int64_t plan() override { return std::ssize(batch_.spans) * slices(); }

  WorkDone run() override {
    work_.pool.for_each(plan(), [&](int64_t item, int /*thread*/) {
      const int first = item % slices() * kItemFeatures;
      run_item(batch_.spans[item / slices()], first, std::min(kItemFeatures, op_.out.width - first));
    });
    return {};
  }

 private:
  int slices() const { return ceil_div(op_.out.width, kItemFeatures); }
  bool overlaps() const { return op_.in.width > op_.out.width; }

  PoolSums sums(int32_t slot, int feature) const {
    float* own = reinterpret_cast<float*>(work_.state.state_block(Pool::kSlots, slot) + offset_) + feature;
    return {own, own + op_.in.width, own + 2 * op_.in.width};
  }

  static void copy(const PoolSums& from, int count, const PoolSums& to) {
    for (float* PoolSums::* part : {&PoolSums::largest, &PoolSums::total, &PoolSums::sum})
      std::copy_n(from.*part, count, to.*part);
  }

  static void clear(const PoolSums& sums, int count) {
    std::fill_n(sums.largest, count, -std::numeric_limits<float>::infinity());
    std::fill_n(sums.total, count, 0.0F);
    std::fill_n(sums.sum, count, 0.0F);
  }

  void run_item(const PlacedSpan& span, int first, int count) const {
    int token = 0;
    const auto run_to = [&](int end) {
      for (; token < end; ++token) add_token(span.slot, span.first_row + token, first, count);
    };
    for (const auto [tokens, slot] : span.snapshots) {
      run_to(tokens);
      for (int at = first; at < op_.in.width; at += op_.out.width) copy(sums(span.slot, at), count, sums(slot, at));
    }
    run_to(span.tokens);
  }

  void add_token(int32_t slot, int row, int first, int count) const {
    const int in_block = batch_.positions[row] % op_.block;
    if (in_block == 0) {
      const PoolSums own = sums(slot, first);
      if (batch_.positions[row] == 0) clear(own, count);
      // The second halves go on from where the previous block's first halves ended.
      if (overlaps()) copy(own, count, sums(slot, op_.out.width + first));
      clear(own, count);
    }
    // Where blocks overlap, the second halves' averages replace the first's.
    for (int at = first; at < op_.in.width; at += op_.out.width) {
      float gates[kItemFeatures] = {};
      if (op_.gates) std::copy_n(work_.buffers[*op_.gates][row] + at, count, gates);
      if (op_.gate_bias)
        kernels_.add(gates, work_.program.vector(op_.gate_bias) + int64_t{in_block} * op_.in.width + at, count, gates);
      kernels_.pool(work_.buffers[op_.in][row] + at, gates, count, sums(slot, at), work_.buffers[op_.out][row] + first);
    }
  }

  const PoolBlocks& op_;
  int64_t offset_;
};

}  // namespace

std::unique_ptr<Stage> make_stage(const PoolBlocks& op, Workspace& workspace) {
  return std::make_unique<PoolBlocksStage>(op, workspace);
}

}  // namespace quern::cpu
