// Ops whose state is a matrix for each head of a sequence. One recurrence serves prompts and single tokens alike.
#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/cpu/ops/stage.h"

namespace quern::cpu {
namespace {

// State: head after head, each in strips as kernels.h describes. Columns do not affect each other, so a work item is
// some strips of one head of one sequence.
class HeadStateStage : public Stage {
 public:
  HeadStateStage(Workspace& workspace, int heads, int rows, int strips, int multiply_adds)
      : Stage(workspace),
        heads_(heads),
        strips_(strips),
        strip_floats_(strip_floats(rows)),
        multiply_adds_(multiply_adds),
        offset_(work_.state.claim(Pool::kSlots, sizeof(float) * heads * strips * strip_floats_)) {}

  int64_t plan() override {
    const auto items = [&] { return std::ssize(batch_.spans) * heads_ * ceil_div(strips_, item_strips_); };
    item_strips_ = strips_;
    while (item_strips_ > 1 && items() < wanted_items()) item_strips_ = ceil_div(item_strips_, 2);
    return items();
  }

  WorkDone run() override {
    const int64_t items = plan();
    const int parts = ceil_div(strips_, item_strips_);
    work_.pool.for_each(items, [&](int64_t item, int thread) {
      const int head = item / parts % heads_;
      const int first = item % parts * item_strips_;
      run_item(batch_.spans[item / parts / heads_], {head, first, std::min(first + item_strips_, strips_)}, thread);
    });
    const int64_t floats = heads_ * strips_ * strip_floats_;
    WorkDone done;
    done.add(2 * std::ssize(batch_.spans) * floats * sizeof(float), multiply_adds_ * floats * batch_.rows(), true);
    return done;
  }

 protected:
  // Enough to pay for bringing each group of columns into the L1 cache.
  static constexpr int kRunTokens = 32;

  struct Columns {
    int head;
    int first_strip;
    int end_strip;
  };

  // Takes the columns through up to kRunTokens rows. `state` is the whole head's.
  virtual void advance(float* state, const Columns& columns, int first_row, int rows, int thread) const = 0;

  int heads_;

 private:
  void run_item(const PlacedSpan& span, const Columns& columns, int thread) const {
    const auto state = [&](int32_t slot) {
      return reinterpret_cast<float*>(work_.state.state_block(Pool::kSlots, slot) + offset_) +
             columns.head * strips_ * strip_floats_;
    };
    const int64_t first = columns.first_strip * strip_floats_;
    const int64_t floats = columns.end_strip * strip_floats_ - first;
    if (span.position == 0) std::fill_n(state(span.slot) + first, floats, 0.0F);
    int token = 0;
    const auto run_to = [&](int end) {
      for (; token < end; token = std::min(token + kRunTokens, end))
        advance(state(span.slot), columns, span.first_row + token, std::min(kRunTokens, end - token), thread);
    };
    for (const Snapshot& snapshot : span.snapshots) {
      run_to(snapshot.tokens);
      std::copy_n(state(span.slot) + first, floats, state(snapshot.slot) + first);
    }
    run_to(span.tokens);
  }

  int strips_;
  int64_t strip_floats_;
  int multiply_adds_;  // for each float of state and token
  int64_t offset_;
  int item_strips_ = 1;
};

class DeltaRuleStage : public HeadStateStage {
 public:
  DeltaRuleStage(const DeltaRule& op, Workspace& workspace)
      : HeadStateStage(workspace, op.values.width / op.head_width, op.head_width, strips_of(op.head_width), 4),
        op_(op),
        width_(op.head_width) {
    work_.scratch.reserve_own(sizeof(float) * kRunTokens * 4 * width_);
  }

  std::string name() const override { return "delta rule"; }

 private:
  void advance(float* state, const Columns& columns, int first_row, int rows, int thread) const override {
    DeltaRun::Token tokens[kRunTokens];
    for (int i = 0; i < rows; ++i)
      tokens[i] = prepare(first_row + i, columns.head, work_.scratch.own<float>(thread) + i * 4 * width_);
    kernels_.delta_rule({state, width_, tokens, rows, columns.first_strip, columns.end_strip});
  }

  DeltaRun::Token prepare(int row, int head, float* key) const {
    float* decay = key + width_;
    float* decayed_key = decay + width_;
    float* query = decayed_key + width_;
    const int key_heads = op_.keys.width / width_;
    const int key_start = (op_.grouped_heads ? head / (heads_ / key_heads) : head % key_heads) * width_;
    to_length(work_.buffers[op_.keys][row] + key_start, 1, key);
    to_length(work_.buffers[op_.queries][row] + key_start, 1 / std::sqrt(static_cast<float>(width_)), query);
    const float key_dot_query = kernels_.dot(key, query, width_);
    find_decay(row, head, decay);
    kernels_.multiply(key, decay, width_, decayed_key);
    kernels_.multiply(query, decay, width_, query);
    float beta = 0;
    kernels_.activate(work_.buffers[op_.beta][row] + head, 1, {Activation::kSigmoid}, &beta);
    return {key,
            decay,
            decayed_key,
            query,
            beta,
            key_dot_query,
            work_.buffers[op_.values][row] + head * width_,
            work_.buffers[op_.out][row] + head * width_};
  }

  void to_length(const float* in, float length, float* out) const {
    kernels_.scale(in, length / std::sqrt(kernels_.dot(in, in, width_) + 1e-6F), width_, out);
  }

  void find_decay(int row, int head, float* decay) const {
    const int count = op_.gate.width / heads_;
    const float rate = work_.program.vector(op_.rates)[head];
    kernels_.add(work_.buffers[op_.gate][row] + head * count, work_.program.vector(op_.gate_bias) + head * count, count,
                 decay);
    if (op_.floor) {
      kernels_.scale(decay, -rate, count, decay);
      kernels_.activate(decay, count, {Activation::kSigmoid}, decay);
    } else {
      kernels_.activate(decay, count, {Activation::kSoftplus}, decay);
    }
    kernels_.scale(decay, op_.floor.value_or(rate), count, decay);
    kernels_.exp(decay, count, decay);
    std::fill(decay + count, decay + width_, decay[0]);
  }

  const DeltaRule& op_;
  int width_;
};

class SelectiveScanStage : public HeadStateStage {
 public:
  SelectiveScanStage(const SelectiveScan& op, Workspace& workspace)
      : HeadStateStage(workspace, op.step.width, op.state_width,
                       ceil_div(op.values.width / op.step.width, kStripColumns), 3),
        op_(op),
        width_(op.values.width / heads_),
        group_heads_(heads_ / (op.b.width / op.state_width)) {}

  std::string name() const override { return "selective scan"; }

 private:
  void advance(float* state, const Columns& columns, int first_row, int rows, int /*thread*/) const override {
    const int head = columns.head;
    const auto of_head = [&](VectorId id) { return work_.program.vector(id)[head]; };
    float steps[kRunTokens] = {};
    float decays[kRunTokens];
    for (int i = 0; i < rows; ++i) steps[i] = work_.buffers[op_.step][first_row + i][head] + of_head(op_.step_bias);
    kernels_.activate(steps, rows, {Activation::kSoftplus}, steps);
    kernels_.scale(steps, of_head(op_.rates), rows, decays);
    kernels_.exp(decays, rows, decays);

    const int first = columns.first_strip * kStripColumns;
    const int group = head / group_heads_ * op_.state_width;
    const int feature = head * width_ + first;
    ScanRun::Token tokens[kRunTokens];
    for (int i = 0; i < rows; ++i) {
      const auto row_of = [&](Value value) { return work_.buffers[value][first_row + i]; };
      tokens[i] = {row_of(op_.b) + group,
                   row_of(op_.c) + group,
                   row_of(op_.values) + feature,
                   row_of(op_.gate) + feature,
                   row_of(op_.out) + feature,
                   steps[i],
                   decays[i]};
    }
    kernels_.selective_scan({state + columns.first_strip * strip_floats(op_.state_width), op_.state_width,
                             std::min(columns.end_strip * kStripColumns, width_) - first, of_head(op_.skip), tokens,
                             rows});
  }

  const SelectiveScan& op_;
  int width_;
  int group_heads_;
};

}  // namespace

std::unique_ptr<Stage> make_stage(const DeltaRule& op, Workspace& workspace) {
  return std::make_unique<DeltaRuleStage>(op, workspace);
}
std::unique_ptr<Stage> make_stage(const SelectiveScan& op, Workspace& workspace) {
  return std::make_unique<SelectiveScanStage>(op, workspace);
}

}  // namespace quern::cpu
