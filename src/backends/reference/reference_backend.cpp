#include "backends/reference/reference_backend.h"

#include <algorithm>

#include "backends/reference/token_pass.h"
#include "base/error.h"
#include "base/os/machine.h"

namespace quern {
namespace {

class ReferenceBackend : public Backend {
 public:
  std::string description() const override { return "reference"; }
  int64_t free_memory() const override { return available_memory(); }

  MemoryNeed memory_need(const Program& program, const Capacity& capacity) const override {
    const reference::State state(program, capacity);
    return {.buffers = static_cast<int64_t>(sizeof(float)) * capacity.step_outputs * program.vocabulary(),
            .page = state.state_block_bytes(Pool::kPages),
            .window_page = state.state_block_bytes(Pool::kWindowPages),
            .slot = state.state_block_bytes(Pool::kSlots)};
  }

  void load(const Program& program, const Capacity& capacity) override {
    program_ = &program;
    capacity_ = capacity;
    state_ = std::make_unique<reference::State>(program, capacity);
  }

  Logits run(const Step& step) override {
    check_fits(step);
    for (const Copy& copy : step.copies) copy_state_block(copy);
    const Value result = step.embeddings ? program_->embedding : program_->logits;
    results_.clear();
    embeddings_.clear();
    size_t row = 0;
    for (const Span& span : step.spans) {
      for (int index = 0; index < span.tokens; ++index, ++row) {
        const bool wanted = index >= span.tokens - span.outputs;
        reference::TokenPass pass(*program_, capacity_, *state_, span, span.position + index, step.tokens[row]);
        if (!step.inputs.empty())
          pass.write(*program_->input, {step.inputs[row], step.inputs[row] + program_->input->width});
        // Only the output head is ever skipped, so that the shortcuts of other back ends are checked against a full
        // pass.
        run_to_embedding(pass, step.draft_inputs.empty() ? nullptr : step.draft_inputs[row]);
        if (wanted && !step.embeddings) pass.run(program_->ops.size() - 1, program_->ops.size());
        for (const Snapshot& snapshot : span.snapshots) {
          if (snapshot.tokens == index + 1) copy_state_block({Pool::kSlots, span.slot, snapshot.slot});
        }
        if (!wanted) continue;
        for (const double feature : pass.read(result)) results_.push_back(static_cast<float>(feature));
        for (const double feature : pass.read(program_->embedding)) embeddings_.push_back(static_cast<float>(feature));
      }
    }
    return {results_.data(), result.width, static_cast<size_t>(result.width), embeddings_.data(),
            program_->embedding.width};
  }

  std::string state_format() const override { return "reference"; }

  void save(Pool pool, int32_t id, std::span<uint8_t> bytes) const override {
    std::copy_n(reinterpret_cast<const uint8_t*>(state_->state_block(pool, id).data()), bytes.size(), bytes.begin());
  }

  void restore(Pool pool, int32_t id, std::span<const uint8_t> bytes) override {
    std::ranges::copy(bytes, reinterpret_cast<uint8_t*>(state_->state_block(pool, id).data()));
  }

  bool commits_lazily() const override { return true; }
  void discard(Pool pool, int32_t first, int32_t end) override {
    for (int32_t id = first; id < end; ++id) state_->discard(pool, id);
  }

 private:
  void run_to_embedding(reference::TokenPass& pass, const float* draft_input) const {
    const std::optional<MtpHead>& block = program_->mtp_head;
    const size_t head = program_->ops.size() - 1;
    if (!block) return pass.run(0, head);
    if (draft_input == nullptr) return pass.run(0, first_stateless_op(*program_));
    pass.write(block->previous, {draft_input, draft_input + block->previous.width});
    pass.run(block->first_op, head);
  }

  void copy_state_block(const Copy& copy) {
    std::ranges::copy(state_->state_block(copy.pool, copy.from), state_->state_block(copy.pool, copy.to).begin());
  }

  void check_fits(const Step& step) const {
    int outputs = 0;
    int end = 0;
    for (const Span& span : step.spans) {
      outputs += span.outputs;
      end = std::max(end, span.position + span.tokens);
    }
    if (std::ssize(step.tokens) > capacity_.step_tokens || std::ssize(step.spans) > capacity_.sequences ||
        outputs > capacity_.step_outputs || end > capacity_.context) {
      fail("a step asks for more than the back end was loaded for");
    }
  }

  const Program* program_ = nullptr;
  Capacity capacity_;
  std::unique_ptr<reference::State> state_;
  std::vector<float> results_;
  std::vector<float> embeddings_;
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend() { return std::make_unique<ReferenceBackend>(); }

}  // namespace quern
