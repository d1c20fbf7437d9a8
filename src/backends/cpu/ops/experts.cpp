// Tokens are grouped by expert: each (token, chosen expert) pair gets a place in a list sorted by expert. Each expert
// then runs one ordinary matmul over its places, so its weights are read once a step.
#include <algorithm>
#include <numeric>

#include "backends/cpu/ops/stage.h"

namespace quern::cpu {
namespace {

class ExpertsStage : public Stage {
 public:
  ExpertsStage(const Experts& op, Workspace& workspace)
      : Stage(workspace),
        op_(op),
        chosen_(op.routing.chosen),
        gate_(bind(op.gate, op.hidden())),
        up_(bind(op.up, op.hidden())),
        down_(bind(op.down, op.out.width)),
        starts_(op.router.width + 1) {
    const int64_t places = static_cast<int64_t>(work_.capacity.step_tokens) * chosen_;
    Offsets shared;
    choices_offset_ = shared.add<Choice>(places);
    for (Side* side : {&gate_, &up_, &down_}) {
      if (side == &up_ && shares_input()) continue;
      side->input_offset = shared.add<uint8_t>(side->input.bytes(places));
    }
    // The hidden features have become `down`'s input by the time its results are written.
    results_offset_ = shared.add<float>(places * stride());
    work_.scratch.reserve_shared(shared.end);
    work_.scratch.reserve_own(sizeof(float) * std::max(op.in.width, 2 * op.router.width));
  }

  std::string name() const override { return "experts"; }

  WorkDone run() override {
    const int places = batch_.rows() * chosen_;
    for (Side* side : {&gate_, &up_, &down_}) {
      side->input.data = work_.scratch.shared<uint8_t>(side->input_offset);
      side->input.tokens = places;
    }
    if (shares_input()) up_.input = gate_.input;

    work_.pool.for_each(batch_.rows(), [&](int64_t row, int thread) { route(row, work_.scratch.own<float>(thread)); });
    sort_choices();
    work_.pool.for_each(batch_.rows(),
                        [&](int64_t row, int thread) { hand_out(row, work_.scratch.own<float>(thread)); });
    const WorkDone first = multiply(gate_, &up_);
    work_.pool.for_each(places, [&](int64_t place, int /*thread*/) { down_.input.set(place, results()[place]); });
    const WorkDone second = multiply(down_, nullptr);
    work_.pool.for_each(batch_.rows(), [&](int64_t row, int /*thread*/) { gather(row); });
    return {first.bytes + second.bytes, first.multiply_adds + second.multiply_adds,
            first.float_multiply_adds + second.float_multiply_adds};
  }

 private:
  struct Choice {
    int expert;
    int place;
    float weight;
  };
  // The gate, up or down matrices of all the experts.
  struct Side {
    const ExpertMatrices& source;
    std::vector<const PackedMatrix*> matrices;
    Input input;
    int64_t input_offset = 0;
  };

  Side bind(const ExpertMatrices& source, int rows) const {
    std::vector<const PackedMatrix*> matrices(op_.router.width);
    for (int expert = 0; expert < op_.router.width; ++expert)
      matrices[expert] = work_.weights.find(source.of(expert, rows));
    return {source, matrices, {kernels_.of(source.weights.type), *matrices[0]}};
  }

  bool shares_input() const { return gate_.input.serves(up_.input); }
  int64_t stride() const { return round_up(std::max(op_.hidden(), op_.out.width), 32) + 16; }
  Rows results() const { return {work_.scratch.shared<float>(results_offset_), stride()}; }
  std::span<Choice> choices(int row, int rows = 1) const {
    return {work_.scratch.shared<Choice>(choices_offset_) + row * chosen_, static_cast<size_t>(rows * chosen_)};
  }

  void route(int row, float* scores) const {
    const Routing& routing = op_.routing;
    const int experts = op_.router.width;
    if (routing.scores == Routing::kSoftmax) {
      kernels_.softmax(work_.buffers[op_.router][row], experts, scores);
    } else {
      kernels_.activate(work_.buffers[op_.router][row], experts, {Activation::kSigmoid}, scores);
    }
    float* ranks = scores + experts;
    std::copy_n(scores, experts, ranks);
    if (routing.choice_bias) kernels_.add(ranks, work_.program.vector(routing.choice_bias), experts, ranks);

    float total = 0;
    for (Choice& choice : choices(row)) {
      choice.expert = std::max_element(ranks, ranks + experts) - ranks;
      choice.weight = scores[choice.expert];
      total += choice.weight;
      ranks[choice.expert] = -std::numeric_limits<float>::infinity();
    }
    const float divisor = routing.renormalize ? std::max(total, 0x1p-14F) : 1;
    for (Choice& choice : choices(row)) choice.weight = choice.weight / divisor * routing.scale;
  }

  void sort_choices() {
    std::ranges::fill(starts_, 0);
    for (Choice& choice : choices(0, batch_.rows())) choice.place = starts_[choice.expert + 1]++;
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (Choice& choice : choices(0, batch_.rows())) choice.place += starts_[choice.expert];
  }

  void hand_out(int row, float* spare) const {
    const float* x = work_.normalized(op_.norm, work_.buffers[op_.in][row], op_.in.width, spare);
    for (const Side* side : {&gate_, &up_}) {
      if (side == &up_ && shares_input()) continue;
      const int first = choices(row)[0].place;
      side->input.set(first, x);
      for (const Choice& choice : choices(row).subspan(1)) side->input.copy(first, choice.place);
    }
  }

  WorkDone multiply(const Side& first, const Side* second) {
    const auto factor = [&](const Side& side, int expert) -> MatmulOperand {
      const float* scales = work_.program.vector(side.source.scales);
      return {side.matrices[expert], &side.input, scales != nullptr ? scales[expert] : 1, nullptr,
              side.source.activation};
    };
    jobs_.clear();
    for (int expert = 0; expert < op_.router.width; ++expert) {
      const int tokens = starts_[expert + 1] - starts_[expert];
      if (tokens == 0) continue;
      jobs_.push_back({factor(first, expert), second != nullptr ? factor(*second, expert) : MatmulOperand{},
                       starts_[expert], tokens, results().data, stride()});
    }
    return work_.matmul.run(jobs_);
  }

  // In the order of the choices, which does not depend on the rest of the batch.
  void gather(int row) const {
    float* out = work_.buffers[op_.out][row];
    if (!op_.add) std::fill_n(out, op_.out.width, 0.0F);
    for (const Choice& choice : choices(row))
      kernels_.scale_add(results()[choice.place], choice.weight, out, op_.out.width, out);
  }

  const Experts& op_;
  int chosen_;
  Side gate_;
  Side up_;
  Side down_;
  std::vector<int> starts_;  // each expert's first place
  std::vector<Job> jobs_;
  int64_t choices_offset_;
  int64_t results_offset_;
};

}  // namespace

std::unique_ptr<Stage> make_stage(const Experts& op, Workspace& workspace) {
  return std::make_unique<ExpertsStage>(op, workspace);
}

}  // namespace quern::cpu
