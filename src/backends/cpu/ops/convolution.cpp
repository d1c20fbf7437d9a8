// The causal convolution. A work item is some channels of some consecutive tokens of one sequence.
//
// State: for each group of 512 channels, [earlier input][channels of the group], oldest first.
#include <algorithm>
#include <vector>

#include "backends/cpu/ops/stage.h"

namespace quern::cpu {
namespace {

// With four taps, a group's weights and recent inputs take 18 KB of the L1 cache.
constexpr int kGroupChannels = 512;
constexpr int kMinChannels = 64;
constexpr int kMinTokens = 16;

class CausalConv1dStage : public Stage {
 public:
  CausalConv1dStage(const CausalConv1d& op, Workspace& workspace)
      : Stage(workspace),
        op_(op),
        width_(op.in.width),
        earlier_(op.earlier_inputs()),
        groups_(ceil_div(width_, kGroupChannels)),
        offset_(work_.state.claim(Pool::kSlots, sizeof(float) * width_ * earlier_)) {
    work_.scratch.reserve_own(sizeof(float) * kGroupChannels * (earlier_ + 2));
    // A span that is cut has at most twice as many parts as it has whole ones.
    const int64_t whole_parts = std::min(work_.capacity.step_tokens / kMinTokens, 4 * work_.pool.size() / groups_);
    work_.scratch.reserve_shared(sizeof(float) * 2 * whole_parts * earlier_ * width_);
  }

  std::string name() const override { return "convolve"; }

  int64_t plan() override {
    const int part_tokens = std::max(kMinTokens, batch_.rows() * groups_ / wanted_items());
    parts_.clear();
    histories_ = 0;
    for (const PlacedSpan& span : batch_.spans) {
      for (int first = 0; first < span.tokens; first += part_tokens)
        parts_.push_back(
            {&span, first, std::min(first + part_tokens, span.tokens), span.tokens > part_tokens ? histories_++ : -1});
    }
    const auto items = [&] { return std::ssize(parts_) * ceil_div(width_, channels_); };
    channels_ = kGroupChannels;
    while (channels_ > kMinChannels && items() < wanted_items()) channels_ /= 2;
    return items();
  }

  WorkDone run() override {
    const int64_t items = plan();
    const int slices = ceil_div(width_, channels_);
    // One part may overwrite the inputs or the state that another begins with, so those are set aside first.
    work_.pool.for_each(histories_ > 0 ? items : 0, [&](int64_t item, int /*thread*/) {
      const Part& part = parts_[item / slices];
      const int first = item % slices * channels_;
      if (part.history >= 0) read_history(part, first, history(part, first));
    });
    work_.pool.for_each(items, [&](int64_t item, int thread) {
      convolve(parts_[item / slices], item % slices * channels_, work_.scratch.own<float>(thread));
    });
    return {};
  }

 private:
  struct Part {
    const PlacedSpan* span;
    int first_token;
    int end_token;
    int history;  // its place in the scratch, or -1 if it is a whole span
  };

  // The channels of the item that begins at channel `first`.
  int count_from(int first) const { return std::min(channels_, width_ - first); }

  float* history(const Part& part, int first) const {
    return work_.scratch.shared<float>() + (int64_t{part.history} * width_ + first) * earlier_;
  }

  Rows state(int32_t slot, int first) const {
    const int group = first / kGroupChannels * kGroupChannels;
    auto* all = reinterpret_cast<float*>(work_.state.state_block(Pool::kSlots, slot) + offset_);
    return {all + group * earlier_ + first - group, std::min(kGroupChannels, width_ - group)};
  }

  // A negative token is one before the span.
  void read_input(const PlacedSpan& span, int token, int first, float* out) const {
    const int count = count_from(first);
    const auto row_of = [&](Value value) { return work_.buffers[value][span.first_row + token] + first; };
    if (token < 0 && span.position == 0) {
      std::fill_n(out, count, 0.0F);
    } else if (token < 0) {
      std::copy_n(state(span.slot, first)[earlier_ + token], count, out);
    } else if (op_.in_gate) {
      kernels_.multiply(row_of(op_.in), row_of(*op_.in_gate), count, out);
    } else {
      std::copy_n(row_of(op_.in), count, out);
    }
  }

  void read_history(const Part& part, int first, float* out) const {
    for (int i = 0; i < earlier_; ++i)
      read_input(*part.span, part.first_token - earlier_ + i, first, out + i * count_from(first));
  }

  void add_token_tap(int row, int age, const float* input, int first, float* sum) const {
    const int shared_by = width_ / (op_.token_weights->width / op_.taps);
    const float* weights = work_.buffers[*op_.token_weights][row] + age;
    for (int i = 0, count = count_from(first); i < count;) {
      const int run = std::min(count - i, shared_by - (first + i) % shared_by);
      kernels_.scale_add(input + i, weights[(first + i) / shared_by * op_.taps], sum + i, run, sum + i);
      i += run;
    }
  }

  void convolve(const Part& part, int first, float* spare) const {
    const PlacedSpan& span = *part.span;
    const int count = count_from(first);
    const float* weights = work_.program.vector(op_.weights) + first;
    float* sum = spare + (earlier_ + 1) * count;
    if (part.history >= 0) {
      std::copy_n(history(part, first), earlier_ * count, spare);
    } else {
      read_history(part, first, spare);
    }

    int token = part.first_token;
    // The inputs up to that of `token`, oldest first. They lie in a ring.
    const auto input = [&](int index) { return spare + (token - part.first_token + index) % (earlier_ + 1) * count; };
    const auto run_to = [&](int end) {
      for (; token < end; ++token) {
        const auto row_of = [&](Value value) { return work_.buffers[value][span.first_row + token] + first; };
        read_input(span, token, first, input(earlier_));
        kernels_.multiply(input(0), weights, count, sum);
        for (int tap = 1; tap < op_.taps; ++tap)
          kernels_.multiply_add(input(tap * op_.dilation), weights + tap * width_, sum, count, sum);
        for (int age = 0; op_.token_weights && age < op_.taps; ++age)
          add_token_tap(span.first_row + token, age, input(earlier_ - age * op_.dilation), first, sum);
        if (op_.bias) kernels_.add(sum, work_.program.vector(op_.bias) + first, count, sum);
        kernels_.activate(sum, count, op_.activation, op_.out_gate ? sum : row_of(op_.out));
        if (op_.out_gate) kernels_.multiply(sum, row_of(*op_.out_gate), count, row_of(op_.out));
      }
    };
    const auto save = [&](int32_t slot) {
      for (int i = 0; i < earlier_; ++i) std::copy_n(input(i), count, state(slot, first)[i]);
    };
    const bool is_last = part.end_token == span.tokens;
    for (const Snapshot& snapshot : span.snapshots) {
      if (snapshot.tokens < part.first_token || (snapshot.tokens >= part.end_token && !is_last)) continue;
      run_to(snapshot.tokens);
      save(snapshot.slot);
    }
    run_to(part.end_token);
    if (is_last) save(span.slot);
  }

  const CausalConv1d& op_;
  int width_;
  int earlier_;  // inputs that a token needs beside its own
  int groups_;
  int64_t offset_;
  std::vector<Part> parts_;
  int histories_ = 0;
  int channels_ = kGroupChannels;  // of an item
};

}  // namespace

std::unique_ptr<Stage> make_stage(const CausalConv1d& op, Workspace& workspace) {
  return std::make_unique<CausalConv1dStage>(op, workspace);
}

}  // namespace quern::cpu
