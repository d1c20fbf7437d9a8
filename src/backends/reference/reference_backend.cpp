#include "backends/reference/reference_backend.h"

#include <algorithm>
#include <deque>

#include "backends/reference/token_pass.h"
#include "base/error.h"
#include "base/os/machine.h"
#include "program/passes.h"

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
    const Pass pass = Passes(*program_).of(step);
    results_.clear();
    embeddings_.clear();
    size_t row = 0;
    for (const Span& span : step.spans) {
      run_span(step, pass, span, row);
      row += span.tokens;
    }
    return {results_.data(), pass.result.width, static_cast<size_t>(pass.result.width), embeddings_.data(),
            pass.hidden.value_or(program_->embedding).width};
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
  // Only the output head is ever skipped, so that the shortcuts of other back ends are checked against a full pass.
  void run_span(const Step& step, const Pass& pass, const Span& span, size_t first_row) {
    // The tokens of a block, a tile or an encoder's text may see one another, so they go through each op together.
    const bool in_whole_tile = program_->whole_tile_tokens > 0 && tile_at(span.tiles, span.position) != nullptr;
    const int together = step.fills_masks || program_->is_encoder() || in_whole_tile ? span.tokens : 1;
    for (int first = 0; first < span.tokens; first += together) {
      std::deque<reference::TokenPass> tokens;
      for (int index = first; index < first + together; ++index) {
        const size_t row = first_row + index;
        auto& token = tokens.emplace_back(*program_, capacity_, *state_, span, span.position + index, step.tokens[row]);
        const auto take = [&](Value value, const float* from) { token.write(value, {from, from + value.width}); };
        if (!step.inputs.empty()) take(*program_->input, step.inputs[row]);
        if (pass.previous) take(*pass.previous, step.draft_inputs[row]);
      }
      for (const OpRange ops : {pass.on_all, pass.on_wanted}) {
        for (size_t op = ops.first; op < ops.end; ++op) {
          for (reference::TokenPass& token : tokens) token.run(op, op + 1);
        }
      }
      for (const Snapshot& snapshot : span.snapshots) {
        if (snapshot.tokens == first + together) copy_state_block({Pool::kSlots, span.slot, snapshot.slot});
      }
      for (int index = std::max(first, span.tokens - span.outputs); index < first + together; ++index)
        add_output(pass, tokens[index - first]);
    }
  }

  void add_output(const Pass& pass, reference::TokenPass& token) {
    token.run(pass.head.first, pass.head.end);
    for (const double feature : token.read(pass.result)) results_.push_back(static_cast<float>(feature));
    for (const double feature : token.read(pass.hidden.value_or(program_->embedding)))
      embeddings_.push_back(static_cast<float>(feature));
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
