// Tokens are grouped by expert: each (token, chosen expert) pair gets a place in a list sorted by expert. Each expert
// then runs one ordinary matmul over its places, so its weights are read once a step.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>

#include "backends/cpu/ops/stage.h"

namespace quern::cpu {
namespace {

constexpr float kExcluded = -std::numeric_limits<float>::infinity();

// Returns the largest number, and takes it out of later choices.
float take_largest(float* numbers, int count) {
  return std::exchange(*std::max_element(numbers, numbers + count), kExcluded);
}

class ExpertsStage : public Stage {
 public:
  ExpertsStage(const Experts& op, Workspace& workspace)
      : Stage(workspace),
        op_(op),
        chosen_(op.routing.chosen),
        first_(bind(op.gated ? op.gate : op.up, op.hidden())),
        second_(op.gated ? std::optional(bind(op.up, op.hidden())) : std::nullopt),
        down_(bind(op.down, op.out.width)),
        starts_(op.router.width + 1) {
    const int64_t places = static_cast<int64_t>(work_.capacity.step_tokens) * chosen_;
    Offsets shared;
    choices_offset_ = shared.add<Choice>(places);
    inward_ = {&first_};
    if (second_ && !(first_.input.serves(second_->input) && op.gate.rotation == op.up.rotation))
      inward_.push_back(&*second_);
    for (Side* side : inward_) side->input_offset = shared.add<uint8_t>(side->input.bytes(places));
    down_.input_offset = shared.add<uint8_t>(down_.input.bytes(places));
    // The hidden features have become `down`'s input by the time its results are written.
    results_offset_ = shared.add<float>(places * stride());
    work_.scratch.reserve_shared(shared.end);
    work_.scratch.reserve_own(sizeof(float) * std::max({3 * op.in.width, op.hidden(), 3 * op.router.width}));
  }

  std::string name() const override { return "experts"; }

  WorkDone run() override {
    const int places = batch_.rows() * chosen_;
    for (Side* side : {&first_, inward_.back(), &down_}) {
      side->input.data = work_.scratch.shared<uint8_t>(side->input_offset);
      side->input.tokens = places;
    }
    if (second_ && inward_.size() == 1) second_->input = first_.input;

    work_.pool.for_each(batch_.rows(), [&](int64_t row, int thread) { route(row, work_.scratch.own<float>(thread)); });
    sort_choices();
    work_.pool.for_each(batch_.rows(),
                        [&](int64_t row, int thread) { hand_out(row, work_.scratch.own<float>(thread)); });
    WorkDone done = multiply(first_, second_ ? &*second_ : nullptr);
    if (work_.input_sums != nullptr) record_inputs();
    work_.pool.for_each(places, [&](int64_t place, int thread) {
      down_.input.set(
          place, work_.rotated(op_.down.rotation, results()[place], op_.hidden(), work_.scratch.own<float>(thread)));
    });
    done += multiply(down_, nullptr);
    work_.pool.for_each(batch_.rows(), [&](int64_t row, int /*thread*/) { gather(row); });
    return done;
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

  int64_t stride() const { return round_up(std::max(op_.hidden(), op_.out.width), 32) + 16; }
  Rows results() const { return {work_.scratch.shared<float>(results_offset_), stride()}; }
  std::span<Choice> choices(int row, int rows = 1) const {
    return {work_.scratch.shared<Choice>(choices_offset_) + row * chosen_, static_cast<size_t>(rows * chosen_)};
  }

  void score(const float* logits, float* scores) const {
    const int experts = op_.router.width;
    switch (op_.routing.scores) {
      case Routing::kSoftmax: kernels_.softmax(logits, experts, scores); break;
      case Routing::kSigmoid: kernels_.activate(logits, experts, {Activation::kSigmoid}, scores); break;
      case Routing::kRootOfSoftplus:
        kernels_.activate(logits, experts, {Activation::kSoftplus}, scores);
        for (int i = 0; i < experts; ++i) scores[i] = std::sqrt(scores[i]);
        break;
    }
  }

  void route(int row, float* scores) const {
    const Routing& routing = op_.routing;
    const int experts = op_.router.width;
    score(work_.buffers[op_.router][row], scores);
    float* ranks = scores + experts;
    std::copy_n(routing.chooses_by_logits ? work_.buffers[op_.router][row] : scores, experts, ranks);
    if (routing.choice_bias) kernels_.add(ranks, work_.program.vector(routing.choice_bias), experts, ranks);
    if (routing.has_groups()) keep_best_groups(ranks, ranks + experts);

    const float* listed =
        routing.table ? work_.program.vector(routing.table) + int64_t{batch_.tokens[row]} * chosen_ : nullptr;
    float total = 0;
    for (Choice& choice : choices(row)) {
      choice.expert =
          listed != nullptr ? static_cast<int>(*listed++) : std::max_element(ranks, ranks + experts) - ranks;
      choice.weight = scores[choice.expert];
      total += choice.weight;
      ranks[choice.expert] = kExcluded;
    }
    const float divisor = routing.renormalize ? std::max(total, routing.least_total) : 1;
    for (Choice& choice : choices(row)) choice.weight = choice.weight / divisor * routing.scale;
  }

  void keep_best_groups(float* ranks, float* merits) const {
    const Routing& routing = op_.routing;
    const int size = op_.router.width / routing.groups;
    // Each group's merit goes before or on its own copied ranks, which have been used by then.
    std::copy_n(ranks, op_.router.width, merits);
    for (int group = 0; group < routing.groups; ++group) {
      float merit = 0;
      for (int i = 0; i < routing.group_best; ++i) merit += take_largest(merits + group * size, size);
      merits[group] = merit;
    }
    for (int i = 0; i < routing.chosen_groups; ++i) take_largest(merits, routing.groups);
    for (int group = 0; group < routing.groups; ++group) {
      if (merits[group] != kExcluded) std::fill_n(ranks + group * size, size, kExcluded);
    }
  }

  void sort_choices() {
    std::ranges::fill(starts_, 0);
    for (Choice& choice : choices(0, batch_.rows())) choice.place = starts_[choice.expert + 1]++;
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (Choice& choice : choices(0, batch_.rows())) choice.place += starts_[choice.expert];
  }

  void hand_out(int row, float* spare) const {
    const int width = op_.in.width;
    const float* normed = work_.normalized(op_.norm, work_.buffers[op_.in][row], width, spare);
    for (const Side* side : inward_) {
      const float* x = work_.rotated(side->source.rotation, normed, width, spare + width);
      const int first = choices(row)[0].place;
      for (const Choice& choice : choices(row)) {
        if (op_.routing.weights_input) {
          kernels_.scale(x, choice.weight, width, spare + 2 * width);
          side->input.set(choice.place, spare + 2 * width);
        } else if (choice.place == first) {
          side->input.set(first, x);
        } else {
          side->input.copy(first, choice.place);
        }
      }
    }
  }

  // Once the hidden features are known.
  void record_inputs() const {
    const int width = op_.in.width;
    std::vector<float> spare(2 * width + std::max(width, op_.hidden()));
    const auto record = [&](const Side& side, int expert, const float* x) {
      work_.input_sums->add(side.matrices[expert]->source,
                            work_.rotated(side.source.rotation, x, side.input.columns, &spare[2 * width]));
    };
    for (int row = 0; row < batch_.rows(); ++row) {
      const float* x = work_.normalized(op_.norm, work_.buffers[op_.in][row], width, spare.data());
      for (const Choice& choice : choices(row)) {
        kernels_.scale(x, op_.routing.weights_input ? choice.weight : 1, width, &spare[width]);
        record(first_, choice.expert, &spare[width]);
        if (second_) record(*second_, choice.expert, &spare[width]);
        record(down_, choice.expert, results()[choice.place]);
      }
    }
  }

  WorkDone multiply(const Side& first, const Side* second) {
    const auto factor = [&](const Side& side, int expert) -> MatmulOperand {
      const float* scales = work_.program.vector(side.source.scales);
      const float* biases = work_.program.vector(side.source.biases);
      return {side.matrices[expert], &side.input, scales != nullptr ? scales[expert] : 1,
              biases != nullptr ? biases + side.source.first_bias(expert) : nullptr, side.source.activation};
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
      kernels_.scale_add(results()[choice.place], op_.routing.weights_input ? 1 : choice.weight, out, op_.out.width,
                         out);
  }

  const Experts& op_;
  int chosen_;
  Side first_;  // the gate, or `up` if there is none
  std::optional<Side> second_;
  Side down_;
  std::vector<Side*> inward_;  // those of the first two that have an input of their own
  std::vector<int> starts_;    // each expert's first place
  std::vector<Job> jobs_;
  int64_t choices_offset_;
  int64_t results_offset_;
};

}  // namespace

std::unique_ptr<Stage> make_stage(const Experts& op, Workspace& workspace) {
  return std::make_unique<ExpertsStage>(op, workspace);
}

}  // namespace quern::cpu
