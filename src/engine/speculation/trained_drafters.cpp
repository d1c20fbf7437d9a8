// The drafters whose ops are part of the model's program. Their keys and values lie in the sequences' own pages. Those
// written here come from unverified tokens, and the step that checks the draft writes over them.
#include <algorithm>

#include "engine/speculation/drafter.h"

namespace quern {
namespace {

// A span of `tokens` that starts `ahead` positions after the last token of the job's text.
Span span_of(const DraftJob& job, int ahead, int tokens) {
  Span span = {static_cast<int>(job.text.size()) - 1 + ahead, tokens, tokens, job.state->pages,
               job.state->window_pages};
  span.tiles = job.tiles;
  return span;
}

// Each pass turns a token and a hidden state into the next of each.
class ChainDrafter : public Drafter {
 public:
  ChainDrafter(Backend& backend, bool stays_in_place) : backend_(backend), stays_in_place_(stays_in_place) {}

  void draft(std::span<const DraftJob> jobs, std::vector<Copy>& copies, const OnLogits& on_logits) override {
    std::vector<Chain> chains;
    for (const DraftJob& job : jobs) chains.push_back({&job, job.drafting->hidden});
    while (!chains.empty()) {
      const Logits logits = backend_.run(next_step(chains, copies));
      copies.clear();
      for (int row = 0; row < std::ssize(chains); ++row) {
        Chain& chain = chains[row];
        chain.ended = !on_logits(*chain.job, logits.row(row));
        std::copy_n(logits.embedding(row), chain.hidden.size(), chain.hidden.begin());
      }
      std::erase_if(chains, [](const Chain& chain) { return chain.ended; });
    }
  }

 private:
  struct Chain {
    const DraftJob* job;
    std::vector<float> hidden;
    bool ended = false;
  };

  Step next_step(const std::vector<Chain>& chains, const std::vector<Copy>& copies) const {
    Step step = {copies};
    for (const Chain& chain : chains) {
      const std::vector<Token>& draft = chain.job->drafting->draft;
      step.tokens.push_back(draft.empty() ? chain.job->text.back() : draft.back());
      step.spans.push_back(span_of(*chain.job, stays_in_place_ ? 0 : std::ssize(draft), 1));
      step.draft_inputs.push_back(chain.hidden.data());
    }
    return step;
  }

  Backend& backend_;
  bool stays_in_place_;
};

// One pass turns the last token and some masks into a guess for each mask.
class BlockDrafter : public Drafter {
 public:
  BlockDrafter(Backend& backend, TrainedDrafter::Block block) : backend_(backend), block_(block) {}

  std::optional<int> longest_block() const override { return block_.tokens - 1; }

  void draft(std::span<const DraftJob> jobs, std::vector<Copy>& copies, const OnLogits& on_logits) override {
    Step step = {.copies = copies, .fills_masks = true};
    for (const DraftJob& job : jobs) {
      step.tokens.push_back(job.text.back());
      step.tokens.insert(step.tokens.end(), job.length, block_.mask);
      step.spans.push_back(span_of(job, 0, 1 + job.length));
    }
    const Logits logits = backend_.run(step);
    copies.clear();
    int first_row = 0;
    for (const DraftJob& job : jobs) {
      int row = first_row + 1;
      while (on_logits(job, logits.row(row))) ++row;
      first_row += 1 + job.length;
    }
  }

 private:
  Backend& backend_;
  TrainedDrafter::Block block_;
};

}  // namespace

std::unique_ptr<Drafter> make_trained_drafter(const Program& program, Backend& backend) {
  const std::optional<TrainedDrafter>& drafter = program.drafter;
  if (drafter && drafter->block) return std::make_unique<BlockDrafter>(backend, *drafter->block);
  return std::make_unique<ChainDrafter>(backend, drafter && drafter->stays_in_place);
}

}  // namespace quern
