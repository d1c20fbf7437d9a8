#pragma once

#include <cstdint>
#include <vector>

#include "engine/engine.h"

namespace quern {

// What the engine has done since the start, and what it is doing now.
struct Metrics {
  int64_t prompt_tokens = 0;  // that were computed
  int64_t cached_tokens = 0;
  int64_t generated_tokens = 0;
  int64_t encoded_tiles = 0;
  double prompt_seconds = 0;
  double generation_seconds = 0;
  int64_t longest_sequence = 0;
  int64_t steps = 0;
  int64_t sequence_steps = 0;  // the sum over steps of the sequences that were running
  DraftCounts drafts;

  int64_t running = 0;
  int64_t waiting = 0;
  int64_t paused = 0;
  int64_t tokens_in_use = 0;
  int64_t pool_tokens = 0;  // that running sequences may hold
  int64_t cached_bytes = 0;
  std::vector<SequenceStatus> sequences;  // that are running

  void count_prompt(int tokens, int cached, double seconds) {
    prompt_tokens += tokens - cached;
    cached_tokens += cached;
    prompt_seconds += seconds;
  }
};

}  // namespace quern
