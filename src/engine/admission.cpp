// The engine's rules for which requests run, where each starts from, and who gives way when memory runs out.
#include <algorithm>
#include <unordered_set>

#include "base/bits.h"
#include "engine/engine.h"
#include "engine/snapshot_plan.h"

namespace quern {
namespace {

// A request waits for another to compute their common start if that spares at least this many tokens.
constexpr int kTokensWorthWaitingFor = 32;

// Sparse snapshots take about as much memory as the pages between them, but lie no further apart than this.
constexpr int64_t kMaxPagesBetweenSnapshots = 8;

}  // namespace

// A sequence that gave way gets its own tokens back whatever its limit, and the bits are the same either way.
std::span<const Token> Engine::Sequence::reusable() const {
  return std::span(tokens).first(started ? first_output : std::clamp(request.reuse_limit, 0, first_output));
}

void Engine::admit() {
  int places = capacity_.sequences - std::ssize(running_);
  for (auto next = waiting_.begin(); next != waiting_.end() && places > 0; --places) {
    const auto sequence = next++;
    const Owner& owner = sequence->request.owner;
    const std::span<const Token> reusable = sequence->reusable();
    const PrefixCache::Match match = cache_.match(owner, reusable);
    int start = match.resumable;
    const Sequence* source = best_running_start(*sequence, start);
    if (waits_for_another(*sequence, start)) continue;

    sequence->state = source != nullptr ? store_.fork(source->state, start) : cache_.resume(owner, reusable);
    if (!pages_suffice_for(*sequence)) return store_.release(sequence->state);
    if (!std::exchange(sequence->started, true)) sequence->outcome.cached_tokens = start;
    if (start == sequence->length()) sequence->done = true;
    plan_snapshots_of(*sequence, match.common);
    running_.splice(running_.end(), waiting_, sequence);
  }
}

// The running sequence from which `sequence` can start later than at `length`, which is then moved on; or null.
const Engine::Sequence* Engine::best_running_start(const Sequence& sequence, int& length) const {
  const Sequence* best = nullptr;
  for (const Sequence& other : running_) {
    if (other.request.owner != sequence.request.owner || other.invalid) continue;
    const int point = store_.resume_point(other.state, common_prefix_length(other.tokens, sequence.reusable()));
    if (point <= length) continue;
    best = &other;
    length = point;
  }
  return best;
}

bool Engine::waits_for_another(const Sequence& sequence, int resumable) {
  for (Sequence& other : running_) {
    if (other.request.owner != sequence.request.owner) continue;
    const int common = common_prefix_length(other.tokens, sequence.reusable());
    if (other.done || common <= other.state.length || common - resumable < kTokensWorthWaitingFor) continue;
    std::vector<int>& due = other.snapshots_due;
    if (!store_.kinds().rewindable() && !std::ranges::binary_search(due, common))
      due.insert(std::ranges::lower_bound(due, common), common);
    return true;
  }
  return false;
}

// Whether all the running sequences and this one can hold the tokens they have now, and one more.
bool Engine::pages_suffice_for(const Sequence& sequence) const {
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

void Engine::plan_snapshots_of(Sequence& sequence, int seen) {
  const Request& request = sequence.request;
  sequence.snapshots_due.clear();
  // A request that embeds, scores its prompt or sets its own limit on reuse is no turn of a conversation.
  const bool scores = request.max_tokens == 0 && request.prompt_outputs > 1;
  if (store_.kinds().rewindable() || request.embeddings || scores || request.reuse_limit < sequence.length()) return;
  if (!request.cache_reply) {
    if (request.max_tokens != 0 && sequence.state.length < sequence.prompt_length())
      sequence.snapshots_due = {sequence.prompt_length()};
    return;
  }
  const int64_t snapshot_bytes = need_.slot + need_.window_page * ceil_div(program_.window, kPageTokens);
  const int64_t pages =
      std::clamp<int64_t>(snapshot_bytes / std::max<int64_t>(need_.page, 1), 1, kMaxPagesBetweenSnapshots);
  sequence.snapshots_due = plan_snapshots({sequence.prompt_length(), sequence.state.length, seen, request.boundaries},
                                          static_cast<int>(pages) * kPageTokens);
}

// The cache gives way first, then the youngest sequences, which go back to the head of the queue. So the oldest always
// gets on. Returns false if this one had to give way itself, or must wait for a step in flight.
bool Engine::evict_or_preempt(const Sequence& sequence, int tokens) {
  while (const std::optional<Pool> pool = store_.shortage(sequence.state, tokens)) {
    if (cache_.evict(*pool)) continue;
    Sequence& youngest = running_.back();
    if (youngest.pending_steps > 0) return false;
    if (running_.size() == 1) fail("the pages of the context ran out");
    cache_.keep(youngest.request.owner, youngest.tokens, std::exchange(youngest.state, {}));
    waiting_.splice(waiting_.begin(), running_, --running_.end());
    if (&youngest == &sequence) return false;
  }
  return true;
}

}  // namespace quern
