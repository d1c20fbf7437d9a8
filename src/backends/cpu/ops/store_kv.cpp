#include <algorithm>

#include "backends/cpu/ops/stage.h"

namespace quern::cpu {
namespace {

class StoreKvStage : public Stage {
 public:
  StoreKvStage(const StoreKv& op, Workspace& workspace)
      : Stage(workspace), op_(op), cache_(work_.program.caches[op.cache]), pages_(work_.caches[op.cache]) {
    Offsets own;
    own.add<float>(pages_.padded_key_width());
    value_offset_ = own.add<float>(pages_.padded_value_width());
    halves_offset_ = own.add<uint16_t>(pages_.padded_key_width());
    work_.scratch.reserve_own(own.end);
  }

  std::string name() const override { return "store keys and values"; }

  int64_t plan() override { return cache_.heads * batch_.rows(); }

  WorkDone run() override {
    // Head by head, since neighbouring tokens' keys share cache lines and should be written by one thread.
    const int rows = batch_.rows();
    work_.pool.for_each(plan(), [&](int64_t item, int thread) { store(item / rows, item % rows, thread); });
    return {};
  }

 private:
  void store(int head, int row, int thread) const {
    if (!cache_.stores(batch_.positions[row])) return;
    float* key = work_.scratch.own<float>(thread);
    float* value = work_.scratch.own<float>(thread, value_offset_);
    work_.prepare_head(op_.key_transform, op_.keys, row, head, cache_.key_width, key);
    if (!cache_.values_in_keys)
      work_.prepare_head(op_.value_transform, op_.values, row, head, cache_.value_width, value);
    pages_.store(batch_.spans[batch_.span_of_row[row]], head, batch_.positions[row], key, value,
                 work_.scratch.own<uint16_t>(thread, halves_offset_));
  }

  const StoreKv& op_;
  const KvCache& cache_;
  const KvPages& pages_;
  int64_t value_offset_;
  int64_t halves_offset_;
};

}  // namespace

std::unique_ptr<Stage> make_stage(const StoreKv& op, Workspace& workspace) {
  return std::make_unique<StoreKvStage>(op, workspace);
}

}  // namespace quern::cpu
