// Ops that carry state from each token of a sequence to the next. They are the only work that is done per sequence
// rather than per batch, and one recurrence serves prompts and single tokens alike.
#include <algorithm>
#include <cmath>

#include "backends/cpu/ops/stage.h"

namespace quern::cpu {
namespace {

// Cuts a span at its snapshots. Calls `run(first token, end token)` for each part, and `save(slot)` after it if asked.
template <class Run, class Save>
void between_snapshots(const Span& span, const Run& run, const Save& save) {
  int first = 0;
  for (const Snapshot& snapshot : span.snapshots) {
    run(std::exchange(first, snapshot.tokens), snapshot.tokens);
    save(snapshot.slot);
  }
  run(first, span.tokens);
}

// State: for each group of channels, [taps - 1][channels of the group], oldest first.
class CausalConv1dStage : public Stage {
 public:
  CausalConv1dStage(const CausalConv1d& op, Workspace& workspace)
      : Stage(workspace),
        op_(op),
        offset_(work_.state.claim(Pool::kSlots, sizeof(float) * op.in.width * (op.taps - 1))) {
    work_.scratch.reserve_own(sizeof(float) * kChannels * (op.taps + 1));
  }

  std::string name() const override { return "convolve"; }

  WorkDone run() override {
    const int groups = ceil_div(op_.in.width, kChannels);
    work_.pool.for_each(std::ssize(batch_.spans) * groups, [&](int64_t item, int thread) {
      convolve(batch_.spans[item / groups], item % groups * kChannels, work_.scratch.own<float>(thread));
    });
    return {};
  }

 private:
  // With four taps, a group's weights and recent inputs take 18 KB of the L1 cache.
  static constexpr int kChannels = 512;

  void convolve(const PlacedSpan& span, int first, float* spare) const {
    const int count = std::min(kChannels, op_.in.width - first);
    const int taps = op_.taps;
    const float* weights = work_.program.vector(op_.weights) + first;
    const auto state = [&](int32_t slot) {
      return reinterpret_cast<float*>(work_.state.state_block(Pool::kSlots, slot) + offset_) + first * (taps - 1);
    };
    // Input i lies in a ring, where the span's first token is number taps - 1.
    const auto input = [&](int i) { return spare + i % taps * count; };
    float* sum = spare + taps * count;
    if (span.position == 0) std::fill_n(state(span.slot), count * (taps - 1), 0.0F);
    std::copy_n(state(span.slot), count * (taps - 1), input(0));

    int token = 0;
    const auto advance = [&] {
      const auto row_of = [&](Value value) { return work_.buffers[value][span.first_row + token] + first; };
      if (op_.in_gate) {
        kernels_.multiply(row_of(op_.in), row_of(*op_.in_gate), count, input(token + taps - 1));
      } else {
        std::copy_n(row_of(op_.in), count, input(token + taps - 1));
      }
      kernels_.multiply(input(token), weights, count, sum);
      for (int tap = 1; tap < taps; ++tap)
        kernels_.multiply_add(input(token + tap), weights + tap * op_.in.width, sum, count, sum);
      kernels_.activate(sum, count, op_.activation, op_.out_gate ? sum : row_of(op_.out));
      if (op_.out_gate) kernels_.multiply(sum, row_of(*op_.out_gate), count, row_of(op_.out));
    };
    const auto save = [&](int32_t slot) {
      for (int i = 0; i < taps - 1; ++i) std::copy_n(input(token + i), count, state(slot) + i * count);
    };
    between_snapshots(
        span,
        [&](int /*first*/, int end) {
          for (; token < end; ++token) advance();
        },
        save);
    save(span.slot);
  }

  const CausalConv1d& op_;
  int64_t offset_;
};

// State: head after head, each as kernels.h describes.
class DeltaRuleStage : public Stage {
 public:
  DeltaRuleStage(const DeltaRule& op, Workspace& workspace)
      : Stage(workspace),
        op_(op),
        width_(op.head_width),
        heads_(op.values.width / width_),
        head_floats_(static_cast<int64_t>(strips_of(width_)) * strip_floats(width_)),
        offset_(work_.state.claim(Pool::kSlots, sizeof(float) * heads_ * head_floats_)) {
    work_.scratch.reserve_own(sizeof(float) * kRunTokens * 4 * width_);
  }

  std::string name() const override { return "delta rule"; }

  WorkDone run() override {
    work_.pool.for_each(std::ssize(batch_.spans) * heads_, [&](int64_t item, int thread) {
      run_head(batch_.spans[item / heads_], item % heads_, work_.scratch.own<float>(thread));
    });
    const int64_t floats = heads_ * head_floats_;
    WorkDone done;
    done.add(2 * std::ssize(batch_.spans) * floats * sizeof(float), 4 * floats * batch_.rows(), true);
    return done;
  }

 private:
  // Enough to pay for bringing each group of columns into the L1 cache.
  static constexpr int kRunTokens = 32;

  void run_head(const PlacedSpan& span, int head, float* spare) const {
    const auto state = [&](int32_t slot) {
      return reinterpret_cast<float*>(work_.state.state_block(Pool::kSlots, slot) + offset_) + head * head_floats_;
    };
    if (span.position == 0) std::fill_n(state(span.slot), head_floats_, 0.0F);
    const auto run = [&](int first, int end) {
      DeltaRun::Token tokens[kRunTokens];
      for (; first < end; first += kRunTokens) {
        const int count = std::min(kRunTokens, end - first);
        for (int i = 0; i < count; ++i) tokens[i] = prepare(span.first_row + first + i, head, spare + i * 4 * width_);
        kernels_.delta_rule({state(span.slot), width_, tokens, count});
      }
    };
    between_snapshots(span, run, [&](int32_t slot) { std::copy_n(state(span.slot), head_floats_, state(slot)); });
  }

  DeltaRun::Token prepare(int row, int head, float* key) const {
    float* decay = key + width_;
    float* decayed_key = decay + width_;
    float* query = decayed_key + width_;
    const int key_start = head % (op_.keys.width / width_) * width_;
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
      kernels_.softplus(decay, count, decay);
    }
    kernels_.scale(decay, op_.floor.value_or(rate), count, decay);
    kernels_.exp(decay, count, decay);
    std::fill(decay + count, decay + width_, decay[0]);
  }

  const DeltaRule& op_;
  int width_;
  int heads_;
  int64_t head_floats_;
  int64_t offset_;
};

}  // namespace

std::unique_ptr<Stage> make_stage(const CausalConv1d& op, Workspace& workspace) {
  return std::make_unique<CausalConv1dStage>(op, workspace);
}
std::unique_ptr<Stage> make_stage(const DeltaRule& op, Workspace& workspace) {
  return std::make_unique<DeltaRuleStage>(op, workspace);
}

}  // namespace quern::cpu
