#pragma once

#include <chrono>
#include <deque>
#include <filesystem>
#include <functional>
#include <limits>
#include <list>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/error.h"
#include "engine/cache_file.h"
#include "engine/prefix_cache.h"
#include "engine/sampler.h"
#include "engine/scheduler.h"
#include "engine/speculation/speculator.h"
#include "engine/state_store.h"
#include "program/backend.h"

namespace quern {

struct EngineOptions {
  int context = 0;        // positions in one sequence; 0 for the model's own length, or as much of it as fits in memory
  int sequences = 1;      // how many requests run at once
  int step_tokens = 512;  // the most tokens in one pass over the weights
  int step_outputs = 0;   // the most rows of logits from one pass; at least one for each sequence
  WeightType key_type = WeightType::kF16;  // how keys and values are kept: F16 or Q8_0
  WeightType value_type = WeightType::kF16;
  // Positions that the running requests share; never less than the context. When they run out, later requests wait.
  int64_t pool_tokens = 0;
  // The prefix cache has what the running requests leave free, room for this many snapshots if the model needs them,
  // and these bytes as far as memory allows.
  int snapshots = 4;
  int64_t cache_bytes = 0;
  SpeculationOptions speculation;
  bool repack = true;  // if false, or as far as a copy would not fit, weights are read from the file's pages
};

enum class Finish {
  kStopped,      // `on_token` returned false
  kLength,       // `max_tokens` were made
  kContextFull,  // the sequence has no position left
  kCancelled,
  kFailed,  // `on_error` has been told why, or the back end's error has left Engine::step
};

struct Outcome {
  Finish finish = Finish::kLength;
  int cached_tokens = 0;  // of the prompt, taken from an earlier request
  int generated_tokens = 0;
  int drafted_tokens = 0;   // guesses that were checked
  int accepted_tokens = 0;  // those of them that were right, each of which spared a step
};

// Callbacks run inside Engine::step. They may submit and cancel. With `max_tokens` 0 and no `on_logits`, a request only
// leaves its prompt for later ones to start from, itself included. With speculation, one step may call them for several
// tokens in turn.
struct Request {
  std::vector<Token> prompt;
  int max_tokens = -1;  // negative for no limit
  SamplingOptions sampling;
  int reuse_limit = std::numeric_limits<int>::max();  // the most prompt tokens to take from earlier requests
  // `on_logits` sees this many of the prompt's last tokens, then each generated token but the last.
  int prompt_outputs = 1;
  bool embeddings = false;      // `on_logits` gets the final hidden state instead, and nothing is generated
  std::vector<int> boundaries;  // lengths of the prompt at which later prompts are likely to part from it
  bool cache_reply = true;      // if false, later requests can start from the prompt but not from what was generated
  int max_draft = std::numeric_limits<int>::max();  // lowers SpeculationOptions::max_draft for this request
  Owner owner = {};

  std::function<void(int position, std::span<const float> logits)> on_logits;
  std::function<Token(std::span<const float> logits)> choose;  // if set, picks each token in place of the sampler
  std::function<bool(Token)> on_token;                         // returns whether to go on
  std::function<void(const Outcome&)> on_finish;
  // If set, an Error from this request's logits or callbacks ends only this request. Otherwise it leaves Engine::step.
  std::function<void(const Error&)> on_error;
};

struct EngineStats {
  int running = 0;
  int waiting = 0;
  int64_t tokens = 0;        // in the running sequences
  int64_t cached_bytes = 0;  // of all pages and slots in use, by running sequences and the prefix cache
};

using RequestId = int64_t;

// What an engine with these options would ask of its back end. Fails if the model cannot do it or memory is short.
Capacity plan_capacity(const Program& program, const Backend& backend, const EngineOptions& options);
// The bytes of all pages and slots, once every one is in use.
int64_t state_bytes(const MemoryNeed& need, const Capacity& capacity);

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
  // The weights, the buffers, and every page and slot: the back end never takes more.
  int64_t memory_limit() const {
    return need_.weights + need_.buffers + state_bytes(need_, capacity_) + speculator_->memory_limit();
  }

  // Fails at once if the prompt is empty or longer than the context, or an option is out of range.
  RequestId submit(Request request);
  // The request ends at the start of the next step. What it computed stays available to later requests.
  void cancel(RequestId id);

  // Makes one pass over the weights; in a pipeline, starts one and perhaps finishes an earlier one. Returns whether any
  // request is left.
  bool step();
  void run() {
    while (step()) {
    }
  }

  void clear_cache() { cache_.clear(); }
  // Writes the prefix cache to a file, which appears only when it is whole.
  void save_cache(const std::filesystem::path& path) { cache_file_.save(path); }
  // Adds as much of a saved cache as fits. Fails if it is damaged or comes from another model, back end or type of
  // cache.
  void load_cache(const std::filesystem::path& path) { cache_file_.load(path); }

 private:
  struct Sequence {
    RequestId id;
    Request request;
    Sampler sampler;
    std::vector<Token> tokens;  // the prompt, then what was generated
    int first_output;           // the first position whose logits are still needed
    SequenceState state;
    Outcome outcome;
    std::vector<int> snapshots_due;   // lengths, rising
    std::vector<Snapshot> snapshots;  // those of the step in flight
    DraftState drafting;
    std::vector<Snapshot> undo;  // the recurrent state before each token of the draft in flight
    int pending_steps = 0;       // that it is a member of; until they have landed it stays where it is
    bool started = false;
    bool done = false;
    bool invalid = false;  // by a step that failed, whose tokens are booked as computed

    void end(Finish reason) {
      if (!std::exchange(done, true)) outcome.finish = reason;
    }
    void invalidate() {
      invalid = true;
      end(Finish::kFailed);
    }
    int length() const { return static_cast<int>(tokens.size()); }
    int prompt_length() const { return length() - outcome.generated_tokens; }
    // The tokens whose state may come from elsewhere.
    std::span<const Token> reusable() const;
  };

  // A step that the back end has started. Its tokens are already booked as computed.
  struct PendingStep {
    std::vector<Sequence*> members;
    std::vector<Span> spans;  // only their counts still hold
    std::chrono::steady_clock::time_point start;
  };

  // admission.cpp: which requests run, and from where.
  void admit();
  bool waits_for_another(const Sequence& sequence, int resumable);
  const Sequence* best_running_start(const Sequence& sequence, int& length) const;
  bool pages_suffice_for(const Sequence& sequence) const;
  void plan_snapshots_of(Sequence& sequence, int seen);
  bool evict_or_preempt(const Sequence& sequence, int tokens);

  // speculation/drafts_in_steps.cpp
  int room_for_draft(const Sequence& sequence, const Span& span) const;
  void add_drafts(std::span<Sequence* const> members);
  int reserve_draft(Sequence& sequence, int length);
  void release_undo(Sequence& sequence, int kept);
  bool accepts(Sequence& sequence, int index);
  void roll_back(Sequence& sequence, const Span& span);

  std::vector<Work> share_step();
  std::vector<Sequence*> build_step();
  int top_k_needed(std::span<Sequence* const> members) const;
  std::optional<int32_t> take_snapshot_slot();
  void reserve_snapshots(Sequence& sequence, Span& span);
  void launch(std::vector<Sequence*> members);
  void after_launch(Sequence& sequence, const Span& span);

  // delivery.cpp: from a step's logits to the requests' callbacks.
  void complete_step();
  void deliver_rows(Sequence& sequence, const Span& span, const Logits& logits, int first_row);
  void deliver(Sequence& sequence, int position, const Logits& all, int row);

  void leave_state(Sequence& sequence);
  void retire();

  const Program& program_;
  WeightFiles files_;
  Backend& backend_;
  Capacity capacity_;
  MemoryNeed need_;
  StateStore store_;
  PrefixCache cache_;
  CacheFile cache_file_;
  std::optional<Speculator> speculator_;  // made once the back end has loaded
  int draft_budget_;                      // the most drafted tokens in one step
  RequestId next_id_ = 0;
  std::list<Sequence> waiting_;
  std::list<Sequence> running_;  // oldest first
  Step step_;
  std::deque<PendingStep> pending_steps_;  // oldest first
};

}  // namespace quern
