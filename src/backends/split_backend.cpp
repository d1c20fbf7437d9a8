#include "backends/split_backend.h"

#include <fmt/core.h>

#include <algorithm>

namespace quern {
namespace {

// The first half hands on every token, wanted or not.
Capacity with_all_outputs(Capacity capacity) {
  capacity.step_outputs = capacity.step_tokens;
  return capacity;
}

// A piece of state is the first half's bytes and then the second's, under the same id.
class SplitBackend : public Backend {
 public:
  SplitBackend(Halves halves, std::unique_ptr<Backend> first, std::unique_ptr<Backend> second, const Capacity& usual)
      : halves_(std::move(halves)), first_(std::move(first)), second_(std::move(second)), usual_(usual) {}

  std::string kind() const override { return first_->kind() + "," + second_->kind(); }
  std::string description() const override {
    return fmt::format("{}; later layers on {}", first_->description(), second_->description());
  }

  MemoryNeed memory_need(const Program& /*whole*/, const Capacity& capacity) const override {
    const auto [a, b] = needs(capacity);
    return {a.weights + b.weights, a.buffers + b.buffers, a.page + b.page, a.window_page + b.window_page,
            a.slot + b.slot};
  }

  // State grows in both memories at once, so the one that fills first sets the limit.
  int64_t free_memory() const override {
    const auto [a, b] = needs(usual_);
    const auto room = [&, &one = a, &other = b](const Backend& backend, const MemoryNeed& need) {
      double share = 0x1p-10;
      for (const Pool pool : kPools)
        share = std::max(share, need.piece(pool) / std::max<double>(one.piece(pool) + other.piece(pool), 1));
      return std::min((backend.free_memory() - need.weights - need.buffers) / share, 0x1p60);
    };
    return a.weights + a.buffers + b.weights + b.buffers +
           static_cast<int64_t>(std::min(room(*first_, a), room(*second_, b)));
  }

  void load(const Program& /*whole*/, const Capacity& capacity) override {
    first_need_ = needs(capacity).first;
    first_->load(halves_.first, with_all_outputs(capacity));
    second_->load(halves_.second, capacity);
  }

  Logits run(const Step& step) override {
    // A draft block lies wholly in the second half.
    const bool drafts = !step.draft_inputs.empty();
    Step& early = steps_[0] = step;
    early.embeddings = true;
    early.likeliest = 0;
    early.draft_inputs.clear();
    if (drafts) early.tokens.clear();
    if (drafts) early.spans.clear();
    for (Span& span : early.spans) span.outputs = span.tokens;
    const Logits crossing = first_->run(early);

    Step& late = steps_[1] = step;
    late.inputs.clear();
    for (int row = 0; row < std::ssize(early.tokens); ++row) late.inputs.push_back(crossing.row(row).data());
    return second_->run(late);
  }

  std::string state_format() const override {
    return fmt::format("{}, and after {} ops {}", first_->state_format(), halves_.first.ops.size(),
                       second_->state_format());
  }
  void save(Pool pool, int32_t id, std::span<uint8_t> bytes) const override {
    first_->save(pool, id, bytes.first(first_need_.piece(pool)));
    second_->save(pool, id, bytes.subspan(first_need_.piece(pool)));
  }
  void restore(Pool pool, int32_t id, std::span<const uint8_t> bytes) override {
    first_->restore(pool, id, bytes.first(first_need_.piece(pool)));
    second_->restore(pool, id, bytes.subspan(first_need_.piece(pool)));
  }

  std::vector<OpCost> take_profile() override {
    std::vector<OpCost> costs = first_->take_profile();
    std::ranges::move(second_->take_profile(), std::back_inserter(costs));
    return costs;
  }
  Limits measure_limits() override { return first_->measure_limits(); }

 private:
  std::pair<MemoryNeed, MemoryNeed> needs(const Capacity& capacity) const {
    return {first_->memory_need(halves_.first, with_all_outputs(capacity)),
            second_->memory_need(halves_.second, capacity)};
  }

  Halves halves_;
  std::unique_ptr<Backend> first_;
  std::unique_ptr<Backend> second_;
  Capacity usual_;
  MemoryNeed first_need_;
  Step steps_[2];  // kept for their vectors' memory
};

}  // namespace

std::unique_ptr<Backend> make_split_backend(Halves halves, std::unique_ptr<Backend> first,
                                            std::unique_ptr<Backend> second, const Capacity& usual) {
  return std::make_unique<SplitBackend>(std::move(halves), std::move(first), std::move(second), usual);
}

}  // namespace quern
