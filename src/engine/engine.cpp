#include "engine/engine.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

#include "base/bits.h"
#include "base/error.h"

namespace quern {
namespace {

// While replies are being streamed, or a pipeline needs several steps to fill it, a step takes at most this many tokens
// of prompts. That is still enough to keep the multipliers busy, and a fraction of the pause of a full step.
constexpr int kShortStepTokens = 128;

}  // namespace

Engine::Engine(const Program& program, Backend& backend, const EngineOptions& options)
    : program_(program),
      files_(program),
      backend_(backend),
      capacity_(plan_capacity(program, backend, options)),
      need_(backend.memory_need(program, capacity_)),
      store_(StateKinds::of(program), capacity_, need_),
      cache_(store_),
      cache_file_(program, files_, capacity_, backend, store_, cache_),
      draft_budget_(options.speculation.step_tokens(program, options.sequences)) {
  if (store_.kinds().recurrent)
    draft_budget_ = std::min(draft_budget_, capacity_.slots - options.sequences - options.snapshots);
  backend_.load(program_, capacity_);
  speculator_.emplace(program_, backend_, options);
}

RequestId Engine::submit(Request request) {
  const int64_t length = std::ssize(request.prompt);
  if (length == 0) fail("the prompt is empty");
  if (length > capacity_.context) fail("the prompt has {} tokens, but the context holds {}", length, capacity_.context);
  for (const Token token : request.prompt) {
    if (token < 0 || token >= program_.vocabulary()) {
      fail("the prompt holds token {}, but the model has {} tokens", token, program_.vocabulary());
    }
  }
  Sampler sampler(request.sampling, program_.vocabulary());
  if (request.embeddings) request.max_tokens = 0;
  const bool needs_logits = request.max_tokens != 0 || request.on_logits;
  const int first_output = length - (needs_logits ? std::clamp<int64_t>(request.prompt_outputs, 1, length) : 0);
  std::vector<Token> tokens = std::move(request.prompt);
  waiting_.push_back({next_id_, std::move(request), std::move(sampler), std::move(tokens), first_output});
  waiting_.back().drafting = speculator_->start(waiting_.back().request.owner);
  return next_id_++;
}

void Engine::cancel(RequestId id) {
  for (auto* list : {&waiting_, &running_}) {
    const auto found = std::ranges::find(*list, id, &Sequence::id);
    if (found != list->end()) found->end(Finish::kCancelled);
  }
}

bool Engine::step() {
  retire();
  admit();
  std::vector<Sequence*> members = build_step();
  const bool idle = members.empty();
  if (!idle) launch(std::move(members));
  if (std::ssize(pending_steps_) >= (idle ? 1 : backend_.depth())) complete_step();
  retire();
  speculator_->raise_failure();
  return !running_.empty() || !waiting_.empty();
}

void Engine::launch(std::vector<Sequence*> members) {
  const auto start = std::chrono::steady_clock::now();
  try {
    // Reading a file that has been cut short would raise a signal.
    files_.check_unchanged();
    for (const BlockRun& run : store_.trim(step_.copies)) backend_.discard(run.pool, run.first, run.end);
    backend_.start(step_);
  } catch (...) {
    for (Sequence* member : members) member->invalidate();
    throw;
  }
  for (size_t i = 0; i < members.size(); ++i) after_launch(*members[i], step_.spans[i]);
  pending_steps_.push_back({std::move(members), step_.spans, start});
}

EngineStats Engine::stats() const {
  EngineStats stats = {static_cast<int>(running_.size()), static_cast<int>(waiting_.size()), 0, store_.bytes_in_use()};
  for (const Sequence& sequence : running_) stats.tokens += sequence.state.length;
  return stats;
}

// A step yields either logits or embeddings, so requests for the two take turns.
std::vector<Work> Engine::share_step() {
  const auto wants_other_kind = [&](const Sequence& sequence) {
    return sequence.request.embeddings != step_.embeddings;
  };
  if (std::ranges::any_of(running_, wants_other_kind)) step_.embeddings = !step_.embeddings;

  const int streams =
      std::ranges::count_if(running_, [](const Sequence& sequence) { return sequence.outcome.generated_tokens > 0; });
  // Each of a pipeline's steps takes its part of the streams, so that every stage has work.
  int places = ceil_div(streams, backend_.depth());
  std::vector<Work> pending;
  pending.reserve(running_.size());
  for (const Sequence& sequence : running_) {
    const int left = sequence.length() - sequence.state.length;  // negative while a draft is in flight
    const bool takes_part = left > 0 && !sequence.done && !wants_other_kind(sequence) &&
                            (sequence.outcome.generated_tokens == 0 || places-- > 0);
    pending.push_back(takes_part ? Work{left, std::min(left, sequence.length() - sequence.first_output)} : Work{});
  }
  const bool short_step = streams > 0 || backend_.depth() > 1;
  const int tokens = short_step ? std::min(capacity_.step_tokens, streams + kShortStepTokens) : capacity_.step_tokens;
  return schedule(pending, {tokens, capacity_.step_outputs});
}

std::vector<Engine::Sequence*> Engine::build_step() {
  const std::vector<Work> granted = share_step();
  step_.copies.clear();
  step_.tokens.clear();
  step_.spans.clear();
  std::vector<Sequence*> members;
  auto work = granted.begin();
  // Making room may take sequences off the end of the list, so its end is looked up at each turn.
  // NOLINTNEXTLINE(modernize-loop-convert)
  for (auto sequence = running_.begin(); sequence != running_.end(); ++sequence) {
    const auto [tokens, outputs] = *work++;
    if (tokens == 0) continue;
    if (!evict_or_preempt(*sequence, tokens)) break;
    SequenceState& state = sequence->state;
    const int position = state.length;
    store_.extend(state, tokens, step_);
    step_.tokens.insert(step_.tokens.end(), &sequence->tokens[position], &sequence->tokens[position] + tokens);
    step_.spans.push_back({position, tokens, outputs, state.pages, state.window_pages, state.slot});
    members.push_back(&*sequence);
  }
  // Only now, so that no snapshot takes what a sequence needs.
  for (size_t i = 0; i < members.size(); ++i) reserve_snapshots(*members[i], step_.spans[i]);
  add_drafts(members);
  step_.top_k = top_k_needed(members);
  return members;
}

int Engine::top_k_needed(std::span<Sequence* const> members) const {
  int most = 0;
  for (size_t i = 0; i < members.size(); ++i) {
    if (step_.spans[i].outputs == 0) continue;
    const Request& request = members[i]->request;
    const int needed = request.on_logits || request.choose ? 0 : members[i]->sampler.top_k_needed();
    if (needed == 0) return 0;
    most = std::max(most, needed);
  }
  return step_.embeddings ? 0 : most;
}

// kNoBlock for a model that needs none.
std::optional<int32_t> Engine::take_snapshot_slot() {
  std::optional<int32_t> slot = store_.kinds().recurrent ? store_.take(Pool::kSlots) : kNoBlock;
  while (!slot && cache_.evict(Pool::kSlots)) slot = store_.take(Pool::kSlots);
  return slot;
}

// The latest first, since there may not be room for all. One for which there is none is not taken.
void Engine::reserve_snapshots(Sequence& sequence, Span& span) {
  std::vector<int>& due = sequence.snapshots_due;
  const auto end = std::ranges::upper_bound(due, span.position + span.tokens);
  sequence.snapshots.clear();
  for (auto length = end; length != due.begin();) {
    const std::optional<int32_t> slot = take_snapshot_slot();
    if (!slot) break;
    sequence.snapshots.insert(sequence.snapshots.begin(), {*--length - span.position, *slot});
  }
  due.erase(due.begin(), end);
  if (store_.kinds().recurrent) span.snapshots = sequence.snapshots;
}

void Engine::after_launch(Sequence& sequence, const Span& span) {
  ++sequence.pending_steps;
  for (const auto [tokens, slot] : sequence.snapshots)
    cache_.keep(sequence.request.owner, sequence.tokens, store_.snapshot(sequence.state, span.position + tokens, slot));
  // After a draft, the window slides only once it is known where the sequence ends.
  if (sequence.drafting.draft.empty()) store_.slide(sequence.state);
  if (sequence.state.length == sequence.length() && sequence.first_output == sequence.length()) sequence.done = true;
}

// A model that cannot go back has left its prompt as a snapshot already.
void Engine::leave_state(Sequence& sequence) {
  SequenceState state = std::move(sequence.state);
  // An embedding needs the rows that it pools, so it can start only from a state that can be cut back to before them.
  const Request& request = sequence.request;
  const bool useless = request.embeddings && (request.prompt_outputs > 1 || !store_.kinds().rewindable());
  if (useless || sequence.invalid) return store_.release(state);
  if (!request.cache_reply && state.length > sequence.prompt_length()) {
    if (!store_.kinds().rewindable()) return store_.release(state);
    store_.cut(state, sequence.prompt_length());
  }
  cache_.keep(request.owner, sequence.tokens, std::move(state));
}

void Engine::retire() {
  std::list<Sequence> finished;
  for (auto* list : {&running_, &waiting_}) {
    for (auto next = list->begin(); next != list->end();) {
      const auto sequence = next++;
      if (sequence->done && sequence->pending_steps == 0) finished.splice(finished.end(), *list, sequence);
    }
  }
  for (Sequence& sequence : finished) leave_state(sequence);
  for (const Sequence& sequence : finished) {
    if (sequence.request.on_finish) sequence.request.on_finish(sequence.outcome);
  }
}

}  // namespace quern
