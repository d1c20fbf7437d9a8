#pragma once

#include <deque>
#include <exception>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "engine/cache_file.h"
#include "engine/prefix_cache.h"
#include "engine/scheduler.h"
#include "engine/speculation/speculator.h"
#include "engine/state_store.h"
#include "program/backend.h"

namespace quern {

double steady_seconds();

struct EngineOptions {
  int context = 0;        // positions in one sequence; 0 for the model's own length, or as much of it as fits in memory
  int sequences = 1;      // how many requests run at once
  int step_tokens = 512;  // the most tokens in one pass over the weights
  int step_outputs = 0;   // the most rows of logits from one pass; at least one for each sequence
  WeightType key_type = WeightType::kF16;  // how keys and values are kept: F16, Q8_0 or Q4_0
  WeightType value_type = WeightType::kF16;
  // Positions that the running requests share; never less than the context. When they run out, later requests wait.
  int64_t pool_tokens = 0;
  // The prefix cache has what the running requests leave free, room for this many snapshots if the model needs them,
  // and these bytes as far as memory allows.
  int snapshots = 4;
  int64_t cache_bytes = 0;
  SpeculationOptions speculation;
  int64_t reserved_bytes = 0;  // of the back end's free memory, for what runs beside the engine
  bool repack = true;          // if false, or as far as a copy would not fit, weights are read from the file's pages
  ThreadConfig sampling_threads = {1};             // that share the rows of a large batch
  std::function<double()> clock = steady_seconds;  // times steps, for the sizes of prefill chunks and drafts
};

// How far a running request has come.
struct SequenceStatus {
  RequestId id;
  Owner owner;
  int prompt_tokens;
  int cached_tokens;
  int computed_tokens;  // of the rest of the prompt
  int generated_tokens;
  int max_tokens;
};

// Since the engine started.
struct DraftCounts {
  int64_t drafts = 0;
  int64_t tokens = 0;
  int64_t accepted_tokens = 0;
};

struct EngineStats {
  int running = 0;
  int waiting = 0;
  int64_t tokens = 0;         // in the running sequences
  int64_t cached_bytes = 0;   // of all pages and slots in use, by running sequences and the prefix cache
  int64_t encoded_tiles = 0;  // since the engine started
};

// What an engine with these options would ask of its back end. Fails if the model cannot do it or memory is short.
Capacity plan_capacity(const Program& program, const Backend& backend, const EngineOptions& options);
// Fails for an encoder.
void require_logits(const Program& program);

// Runs requests in batches on one back end. One thread at a time may use it.
class Engine {
 public:
  // Loads `program` into `backend`. Both must outlive the engine.
  Engine(const Program& program, Backend& backend, const EngineOptions& options);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  const Capacity& capacity() const { return capacity_; }
  const StateStore& store() const { return store_; }
  const PrefixCache& cache() const { return cache_; }
  CacheFile& cache_file() { return cache_file_; }
  // Once one of them has been written to, every step fails.
  const WeightFiles& files() const { return files_; }
  EngineStats stats() const;
  std::vector<SequenceStatus> running() const;
  const DraftCounts& draft_counts() const { return draft_counts_; }
  // The weights, the buffers, and every page and slot: the back end never takes more.
  int64_t memory_limit() const {
    return need_.weights + need_.buffers + state_bytes(need_, capacity_) + speculator_->memory_limit();
  }

  // Fails at once if the prompt is empty or longer than the context, or an option is out of range.
  RequestId submit(Request request);
  // The request ends at the start of the next step. What it computed stays available to later requests.
  void cancel(RequestId id) { scheduler_.cancel(id); }

  // Makes one pass over the weights; in a pipeline, starts one and perhaps finishes an earlier one. Returns whether any
  // request is left.
  bool step();
  void run() {
    while (step()) {
    }
  }

  void clear_cache() {
    cache_.clear();
    scores_.clear();
    tiles_.clear();
  }
  void shorten_cached(const Owner& owner, std::span<const Token> tokens, int length) {
    cache_.shorten(owner, tokens, length);
  }
  // Writes the prefix cache to a file, which appears only when it is whole.
  void save_cache(const std::filesystem::path& path) { cache_file_.save(path); }
  // Adds as much of a saved cache as fits. Fails if it is damaged or comes from another model, back end or type of
  // cache.
  void load_cache(const std::filesystem::path& path) { cache_file_.load(path); }

 private:
  // A step that the back end has started. The sequences' states already count its tokens.
  struct PendingStep {
    std::vector<Sequence*> members;
    std::vector<Span> spans;  // only the counts are valid, since the page tables may have moved
    double start;
  };

  // The token for one row of logits, or why there is none.
  struct Sample {
    Token token = 0;
    TokenLogprobs logprobs;
    std::exception_ptr error;
  };
  // Fewer rows are sampled sooner than threads wake up.
  static constexpr int kMinParallelRows = 4;

  // speculation/drafts_in_steps.cpp
  int room_for_draft(const Sequence& sequence, const Span& span) const;
  void add_drafts(std::span<Sequence* const> members);
  int reserve_draft(Sequence& sequence, int length);
  void release_undo(Sequence& sequence, int kept);
  bool accepts(Sequence& sequence, int index);
  void roll_back(Sequence& sequence, const Span& span);

  bool load_tile(Sequence& sequence, int tokens);
  std::vector<Sequence*> build_step();
  void request_top_k(std::span<Sequence* const> members);
  std::optional<int32_t> take_snapshot_slot();
  void reserve_snapshots(Sequence& sequence, Span& span);
  void launch(std::vector<Sequence*> members);
  void after_launch(Sequence& sequence, const Span& span);

  // delivery.cpp: from a step's logits to the requests' callbacks.
  void complete_step();
  void record_time(const PendingStep& pending);
  Sample sample(Sequence& sequence, const Logits& logits, int row) const;
  std::vector<std::optional<Sample>> sample_batch(const PendingStep& pending, const Logits& logits);
  void deliver_rows(Sequence& sequence, const Span& span, const Logits& logits, int first_row,
                    std::optional<Sample> sampled);
  void score_prompt(Sequence& sequence, int position, std::span<const float> logits);
  void append_token(Sequence& sequence, Sample sampled);

  const Program& program_;
  WeightFiles files_;
  Backend& backend_;
  Capacity capacity_;
  MemoryNeed need_;
  StateStore store_;
  PrefixCache cache_;
  CacheFile cache_file_;
  ScoreCache scores_;
  TileCache tiles_;
  Scheduler scheduler_;
  std::function<double()> clock_;
  std::optional<ThreadPool> sampling_pool_;
  std::optional<Speculator> speculator_;  // made once the back end has loaded
  int draft_budget_;                      // the most drafted tokens in one step
  DraftCounts draft_counts_;
  RequestId next_id_ = 0;
  Step step_;
  std::deque<PendingStep> pending_steps_;  // oldest first
};

}  // namespace quern
