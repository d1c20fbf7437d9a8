#include "backends/split_backend.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "backends/chain.h"

namespace quern {
namespace {

// A state block is the first half's bytes and then the second's, under the same id.
class SplitBackend : public Backend {
 public:
  SplitBackend(Halves halves, std::unique_ptr<Backend> first, std::unique_ptr<Backend> second, const Capacity& expected,
               std::string second_name)
      : halves_(std::move(halves)),
        first_(std::move(first)),
        second_(std::move(second)),
        expected_(expected),
        second_name_(std::move(second_name)) {}

  std::string kind() const override {
    return first_->kind().ends_with(second_->kind()) ? first_->kind() : first_->kind() + "," + second_->kind();
  }
  std::string description() const override {
    return fmt::format("{}; {} on {}", first_->description(), second_name_, second_->description());
  }

  MemoryNeed memory_need(const Program& /*whole*/, const Capacity& capacity) const override {
    return joint_need(survey(capacity));
  }
  int64_t free_memory() const override { return joint_free_memory(survey(expected_)); }

  void load(const Program& /*whole*/, const Capacity& capacity) override {
    first_need_ = survey(capacity)[0].need;
    first_->load(halves_.first, with_all_outputs(capacity));
    second_->load(halves_.second, capacity);
  }

  Logits run(const Step& step) override {
    // An MTP head or a drafter lies wholly in the second half.
    const bool drafts = step.drafts();
    Step& early = steps_[0] = step;
    early.draft_inputs.clear();
    early.fills_masks = false;
    if (drafts) early.tokens.clear();
    if (drafts) early.spans.clear();
    request_all_embeddings(early);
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
    first_->save(pool, id, bytes.first(first_need_.state_block(pool)));
    second_->save(pool, id, bytes.subspan(first_need_.state_block(pool)));
  }
  void restore(Pool pool, int32_t id, std::span<const uint8_t> bytes) override {
    first_->restore(pool, id, bytes.first(first_need_.state_block(pool)));
    second_->restore(pool, id, bytes.subspan(first_need_.state_block(pool)));
  }

  std::vector<OpCost> take_profile() override {
    std::vector<OpCost> costs = first_->take_profile();
    std::ranges::move(second_->take_profile(), std::back_inserter(costs));
    return costs;
  }
  PeakRates measure_peak_rates() override { return first_->measure_peak_rates(); }

 private:
  std::array<PartMemory, 2> survey(const Capacity& capacity) const {
    return {{{first_->memory_need(halves_.first, with_all_outputs(capacity)), first_->free_memory()},
             {second_->memory_need(halves_.second, capacity), second_->free_memory()}}};
  }

  Halves halves_;
  std::unique_ptr<Backend> first_;
  std::unique_ptr<Backend> second_;
  Capacity expected_;
  std::string second_name_;
  MemoryNeed first_need_;
  Step steps_[2];  // kept for their vectors' memory
};

}  // namespace

std::unique_ptr<Backend> make_split_backend(Halves halves, std::unique_ptr<Backend> first,
                                            std::unique_ptr<Backend> second, const Capacity& expected,
                                            std::string second_name) {
  return std::make_unique<SplitBackend>(std::move(halves), std::move(first), std::move(second), expected,
                                        std::move(second_name));
}

}  // namespace quern
