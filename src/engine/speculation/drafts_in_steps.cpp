// How the engine fits drafts into a step, and rolls back the state of rejected tokens.
#include <algorithm>

#include "engine/engine.h"

namespace quern {

int Engine::room_for_draft(const Sequence& sequence, const Span& span) const {
  const Request& request = sequence.request;
  const int generated = sequence.outcome.generated_tokens;
  // A snapshot for the prefix cache is taken before the draft is checked, and so must not share a step with one.
  if (generated == 0 || span.tokens != 1 || span.outputs != 1 || !sequence.snapshots.empty()) return 0;
  // `complete_step` assumes that a draft belongs to the oldest pending step of its sequence.
  if (sequence.pending_steps > 0) return 0;
  // The step gives one token more than the draft has.
  const int wanted = request.max_tokens < 0 ? capacity_.context : request.max_tokens - generated - 1;
  return std::min({wanted, request.max_draft, capacity_.context - sequence.state.length});
}

void Engine::add_drafts(std::span<Sequence* const> members) {
  if (draft_budget_ == 0) return;
  std::vector<Sequence*> owners;
  std::vector<DraftJob> jobs;
  int outputs = 0;
  for (size_t i = 0; i < members.size(); ++i) {
    Sequence& sequence = *members[i];
    outputs += step_.spans[i].outputs;
    const int room = room_for_draft(sequence, step_.spans[i]);
    if (room <= 0) continue;
    owners.push_back(&sequence);
    jobs.push_back({sequence.tokens, &sequence.sampler, &sequence.state, &sequence.drafting, room,
                    sequence.request.mask.get(), sequence.tiles});
  }
  if (jobs.empty()) return;

  const int tokens = static_cast<int>(step_.tokens.size());
  speculator_->plan(jobs, tokens,
                    std::min({draft_budget_, capacity_.step_tokens - tokens, capacity_.step_outputs - outputs}));
  for (size_t i = 0; i < jobs.size(); ++i) jobs[i].length = reserve_draft(*owners[i], jobs[i].length);
  speculator_->draft(jobs, step_.copies);

  auto end = step_.tokens.begin();
  auto owner = owners.begin();
  for (size_t i = 0; i < members.size(); ++i) {
    Sequence& sequence = *members[i];
    Span& span = step_.spans[i];
    end += span.tokens;
    if (owner == owners.end() || *owner != &sequence) continue;
    ++owner;
    const std::vector<Token>& draft = sequence.drafting.draft;
    const int length = static_cast<int>(draft.size());
    end = step_.tokens.insert(end, draft.begin(), draft.end()) + length;
    release_undo(sequence, length);
    store_.cut(sequence.state, sequence.length() + length);
    sequence.outcome.drafted_tokens += length;
    span.tokens = span.outputs = 1 + length;
    span.pages = sequence.state.pages;
    span.window_pages = sequence.state.window_pages;
    if (store_.kinds().recurrent) span.snapshots = sequence.undo;
  }
}

// Returns how many of `length` tokens there is room for. A draft may evict from the prefix cache, but never preempts.
int Engine::reserve_draft(Sequence& sequence, int length) {
  for (int taken = 0; taken < length; ++taken) {
    while (const std::optional<Pool> pool = store_.shortage(sequence.state, 1)) {
      if (!cache_.evict(*pool)) return taken;
    }
    store_.extend(sequence.state, 1, step_);
    const std::optional<int32_t> slot = take_snapshot_slot();
    if (!slot) {
      store_.cut(sequence.state, sequence.state.length - 1);
      return taken;
    }
    sequence.undo.push_back({taken + 1, *slot});
  }
  return length;
}

void Engine::release_undo(Sequence& sequence, int kept) {
  for (; std::ssize(sequence.undo) > kept; sequence.undo.pop_back()) {
    if (sequence.undo.back().slot != kNoBlock) store_.release({Pool::kSlots, sequence.undo.back().slot});
  }
}

// Whether the token just chosen is the draft's token at `index`, which makes the next row of logits valid.
bool Engine::accepts(Sequence& sequence, int index) {
  if (sequence.done) return false;
  const bool right = sequence.tokens.back() == sequence.drafting.draft[index];
  sequence.outcome.accepted_tokens += right ? 1 : 0;
  return right;
}

void Engine::roll_back(Sequence& sequence, const Span& span) {
  if (sequence.drafting.draft.empty()) return;
  const int kept = std::max(1, sequence.first_output - span.position);
  if (kept < span.tokens) std::swap(sequence.state.slot, sequence.undo[kept - 1].slot);
  release_undo(sequence, 0);
  store_.cut(sequence.state, span.position + kept);
  store_.slide(sequence.state);
  sequence.drafting.draft.clear();
}

}  // namespace quern
