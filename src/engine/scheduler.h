#pragma once

#include <list>

#include "engine/prefix_cache.h"
#include "engine/score_cache.h"
#include "engine/sequence.h"
#include "engine/token_budget.h"

namespace quern {

// Continuous batching, first come first served: owns the waiting and running sequences, and decides which run, from
// which cached prefix, with how many tokens in a step, and which is preempted when the KV cache is full.
class Scheduler {
 public:
  // All four must outlive it.
  Scheduler(const Capacity& capacity, StateStore& store, PrefixCache& cache, const ScoreCache& scores)
      : capacity_(capacity), store_(store), cache_(cache), scores_(scores) {}

  // Oldest first.
  std::list<Sequence>& running() { return running_; }
  const std::list<Sequence>& running() const { return running_; }
  const std::list<Sequence>& waiting() const { return waiting_; }

  void enqueue(Sequence sequence) { waiting_.push_back(std::move(sequence)); }
  void cancel(RequestId id);
  // Starts waiting sequences while there are slots and pages for them.
  void admit();
  // Each running sequence's part of the next step, which gives either logits or embeddings.
  std::vector<Work> assign_work(bool embeddings, int pipeline_depth) const;
  // Frees memory for `tokens` more: evicts from the prefix cache, then preempts the youngest sequences, so the oldest
  // always makes progress. Returns false if `sequence` was itself preempted, or must wait for a pending step.
  bool evict_or_preempt(const Sequence& sequence, int tokens);
  // Removes finished sequences, caches their state and calls their `on_finish`.
  void retire();

  void record_step(int decode_tokens, int prefill_tokens, double seconds) {
    prefill_budget_.record_step(decode_tokens, prefill_tokens, seconds);
  }

 private:
  // Where a sequence can start from.
  struct Start {
    int length;
    const Sequence* source;  // null for the prefix cache
    int seen;                // as PrefixCache::Match::common
  };

  Start best_start(const Sequence& sequence, std::span<const Token> keys) const;
  bool waits_for_shared_prefix(const Sequence& sequence, int resumable);
  bool waits_for_scores(Sequence& sequence);
  void ask_for_snapshot(Sequence& sequence, int length) const;
  bool pages_suffice_for(const Sequence& sequence) const;
  void plan_snapshots_of(Sequence& sequence, int seen);
  void preempt_youngest();
  void cache_or_release(Sequence& sequence);

  const Capacity& capacity_;
  StateStore& store_;
  PrefixCache& cache_;
  const ScoreCache& scores_;
  PrefillBudget prefill_budget_;
  std::list<Sequence> waiting_;
  std::list<Sequence> running_;
};

}  // namespace quern
