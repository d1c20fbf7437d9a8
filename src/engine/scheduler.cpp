#include "engine/scheduler.h"

#include <algorithm>
#include <unordered_set>

#include "base/bits.h"
#include "engine/snapshot_plan.h"

namespace quern {
namespace {

// A request waits for another to compute their common prefix if that saves at least this many tokens.
constexpr int kTokensWorthWaitingFor = 32;

// Sparse snapshots take about as much memory as the pages between them, but lie no further apart than this.
constexpr int64_t kMaxPagesBetweenSnapshots = 8;

// What a sequence could run next. A span reaches one tile at the most, so that other requests go on between the
// encodings of two.
Work next_work(const Sequence& sequence) {
  const int first = sequence.state.length;
  int end = sequence.length();
  bool indivisible = sequence.is_one_span;
  if (const Tile* tile = sequence.next_tile()) {
    indivisible = sequence.takes_whole_tiles && tile->position == first;
    if (sequence.takes_whole_tiles) {
      end = indivisible ? tile->end() : tile->position;
    } else if (tile != &sequence.tiles.back()) {
      end = tile[1].position;
    }
  }
  return {end - first, std::clamp(end - sequence.first_output, 0, end - first), indivisible};
}

}  // namespace

void Scheduler::cancel(RequestId id) {
  for (auto* queue : {&waiting_, &running_}) {
    const auto found = std::ranges::find(*queue, id, &Sequence::id);
    if (found != queue->end()) found->end(Finish::kCancelled);
  }
}

void Scheduler::admit() {
  int free_slots = capacity_.sequences - std::ssize(running_);
  for (auto next = waiting_.begin(); next != waiting_.end() && free_slots > 0; --free_slots) {
    const auto sequence = next++;
    if (waits_for_scores(*sequence)) continue;
    const auto [start, source, seen] = best_start(*sequence, sequence->reusable());
    if (waits_for_shared_prefix(*sequence, start)) continue;

    sequence->state = source != nullptr ? store_.fork(source->state, start)
                                        : cache_.resume(sequence->request.owner, sequence->keys().first(start));
    if (!pages_suffice_for(*sequence)) return store_.release(sequence->state);
    if (!std::exchange(sequence->started, true)) sequence->outcome.cached_tokens = start;
    if (start == sequence->length()) sequence->done = true;
    plan_snapshots_of(*sequence, seen);
    running_.splice(running_.end(), waiting_, sequence);
  }
}

// The longest prefix of `keys` that the cache or a running sequence has. It never ends within a tile, whose tokens may
// see one another, and whose first keys hold only a part of its digest.
Scheduler::Start Scheduler::best_start(const Sequence& sequence, std::span<const Token> keys) const {
  const PrefixCache::Match match = cache_.match(sequence.request.owner, keys);
  Start best = {match.resumable, nullptr, match.common};
  for (const Sequence& other : running_) {
    if (other.request.owner != sequence.request.owner || other.invalid) continue;
    const int point = store_.resume_point(other.state, common_prefix_length(other.keys(), keys));
    if (point > best.length) best = {point, &other, match.common};
  }
  const Tile* tile = sequence.tile_cut_at(best.length);
  return tile == nullptr ? best : best_start(sequence, keys.first(tile->position));
}

bool Scheduler::waits_for_shared_prefix(const Sequence& sequence, int resumable) {
  for (Sequence& other : running_) {
    if (other.request.owner != sequence.request.owner) continue;
    const int common = common_prefix_length(other.keys(), sequence.reusable());
    if (other.done || common <= other.state.length || common - resumable < kTokensWorthWaitingFor) continue;
    ask_for_snapshot(other, common);
    return true;
  }
  return false;
}

// If it need not wait, a sequence that scores its prompt takes the scores that are known, and needs no logits for
// those.
bool Scheduler::waits_for_scores(Sequence& sequence) {
  const Request& request = sequence.request;
  if (sequence.started || !sequence.is_scoring() || request.reuse_limit < sequence.length()) return false;
  const std::span<const TokenLogprobs> known = scores_.find(request.owner, request.top_logprobs, sequence.tokens);
  for (Sequence& other : running_) {
    if (other.done || !other.is_scoring() || other.request.owner != request.owner ||
        other.request.top_logprobs != request.top_logprobs)
      continue;
    const int shared = std::min(common_prefix_length(other.tokens, sequence.tokens) - 1,
                                ScoreCache::most_scores(request.top_logprobs));
    if (shared - std::ssize(known) < kTokensWorthWaitingFor) continue;
    if (shared > other.state.length) ask_for_snapshot(other, shared);
    return true;
  }
  sequence.scores.assign(known.begin(), known.end());
  sequence.first_output = std::ssize(known);
  return false;
}

void Scheduler::ask_for_snapshot(Sequence& sequence, int length) const {
  std::vector<int>& due = sequence.snapshots_due;
  if (!store_.kinds().rewindable() && !std::ranges::binary_search(due, length))
    due.insert(std::ranges::lower_bound(due, length), length);
}

// Whether all the running sequences and this one can hold the tokens they have now, and one more.
bool Scheduler::pages_suffice_for(const Sequence& sequence) const {
  if (running_.empty()) return true;
  std::unordered_set<int32_t> full_pages;  // may be shared
  int64_t other_pages = 0;
  const auto count = [&](const Sequence& one) {
    const int full = one.state.length / kPageTokens;
    full_pages.insert(one.state.pages.begin(), one.state.pages.begin() + full);
    other_pages +=
        ceil_div(std::min(one.length() + (one.request.max_tokens != 0 ? 1 : 0), capacity_.context), kPageTokens) - full;
  };
  std::ranges::for_each(running_, count);
  count(sequence);
  return std::ssize(full_pages) + other_pages <= store_.max_blocks(Pool::kPages);
}

void Scheduler::plan_snapshots_of(Sequence& sequence, int seen) {
  const Request& request = sequence.request;
  sequence.snapshots_due.clear();
  // A request that embeds, reads its prompt's logits or sets its own limit on reuse is no turn of a conversation.
  const bool reads_logits = request.max_tokens == 0 && request.prompt_outputs > 1;
  if (store_.kinds().rewindable() || request.embeddings || reads_logits || request.reuse_limit < sequence.length())
    return;
  if (!request.cache_reply) {
    if (request.max_tokens != 0 && sequence.state.length < sequence.prompt_length())
      sequence.snapshots_due = {sequence.prompt_length()};
    return;
  }
  const int64_t snapshot_bytes =
      store_.state_block_bytes(Pool::kSlots) +
      store_.state_block_bytes(Pool::kWindowPages) * ceil_div(store_.kinds().window, kPageTokens);
  const int64_t pages = std::clamp<int64_t>(
      snapshot_bytes / std::max<int64_t>(store_.state_block_bytes(Pool::kPages), 1), 1, kMaxPagesBetweenSnapshots);
  sequence.snapshots_due = plan_snapshots({sequence.prompt_length(), sequence.state.length, seen, request.boundaries},
                                          static_cast<int>(pages) * kPageTokens);
  std::erase_if(sequence.snapshots_due, [&](int length) { return sequence.tile_cut_at(length) != nullptr; });
}

std::vector<Work> Scheduler::assign_work(bool embeddings, int pipeline_depth) const {
  const int streams = std::ranges::count_if(running_, &Sequence::is_decoding);
  // Each of a pipeline's steps takes its part of the streams, so that every stage has work.
  int decode_slots = ceil_div(streams, pipeline_depth);
  std::vector<Work> pending;
  pending.reserve(running_.size());
  int largest_whole = 0;
  for (const Sequence& sequence : running_) {
    const int left = sequence.length() - sequence.state.length;  // negative while a draft is being verified
    const bool takes_part = left > 0 && !sequence.done && sequence.request.embeddings == embeddings &&
                            (!sequence.is_decoding() || decode_slots-- > 0);
    const Work& work = pending.emplace_back(takes_part ? next_work(sequence) : Work{});
    if (work.indivisible) largest_whole = std::max(largest_whole, work.tokens);
  }
  // A pipeline needs several chunks to fill it, and its steps overlap, so their times say little.
  const int prefill = pipeline_depth > 1 ? PrefillBudget::kDefaultTokens
                      : streams > 0      ? prefill_budget_.tokens()
                                         : capacity_.step_tokens;
  return divide_budget(
      pending, {std::min(capacity_.step_tokens, streams + std::max(prefill, largest_whole)), capacity_.step_outputs});
}

bool Scheduler::evict_or_preempt(const Sequence& sequence, int tokens) {
  while (const std::optional<Pool> pool = store_.shortage(sequence.state, tokens)) {
    if (cache_.evict(*pool)) continue;
    const Sequence& youngest = running_.back();
    if (youngest.pending_steps > 0) return false;
    if (running_.size() == 1) fail("the pages of the context ran out");
    preempt_youngest();
    if (&youngest == &sequence) return false;
  }
  return true;
}

// Its state goes to the prefix cache, so it recomputes only what is evicted before it runs again.
void Scheduler::preempt_youngest() {
  Sequence& youngest = running_.back();
  cache_.keep(youngest.request.owner, youngest.keys(), std::exchange(youngest.state, {}));
  waiting_.splice(waiting_.begin(), running_, --running_.end());
}

// A model that cannot rewind has cached its prompt as a snapshot already.
void Scheduler::cache_or_release(Sequence& sequence) {
  SequenceState state = std::move(sequence.state);
  // An embedding needs the rows that it pools, so it can start only from a state that can be cut back to before them.
  const Request& request = sequence.request;
  const bool useless = request.embeddings && (request.prompt_outputs > 1 || !store_.kinds().rewindable());
  if (useless || sequence.invalid) return store_.release(state);
  if (!request.cache_reply && state.length > sequence.prompt_length()) {
    if (!store_.kinds().rewindable()) return store_.release(state);
    store_.cut(state, sequence.prompt_length());
  }
  cache_.keep(request.owner, sequence.keys(), std::move(state));
}

void Scheduler::retire() {
  std::list<Sequence> finished;
  for (auto* queue : {&running_, &waiting_}) {
    for (auto next = queue->begin(); next != queue->end();) {
      const auto sequence = next++;
      if (sequence->done && sequence->pending_steps == 0) finished.splice(finished.end(), *queue, sequence);
    }
  }
  for (Sequence& sequence : finished) cache_or_release(sequence);
  for (const Sequence& sequence : finished) {
    if (sequence.request.on_finish) sequence.request.on_finish(sequence.outcome);
  }
}

}  // namespace quern
