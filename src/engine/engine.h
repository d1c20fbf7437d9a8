#pragma once

#include <functional>
#include <limits>
#include <list>
#include <span>
#include <vector>

#include "engine/kept_states.h"
#include "engine/sampler.h"
#include "engine/scheduler.h"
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
  int snapshots = 2;  // states kept beyond one for each sequence, if the model cannot go back to any position
};

enum class Finish {
  kStopped,      // `on_token` returned false
  kLength,       // `max_tokens` were made
  kContextFull,  // the sequence has no position left
  kCancelled,
};

struct Outcome {
  Finish finish = Finish::kLength;
  int cached_tokens = 0;  // of the prompt, taken from an earlier request
  int generated_tokens = 0;
};

// Callbacks run inside Engine::step. They may submit and cancel. With `max_tokens` 0 and no `on_logits`, a request only
// leaves its prompt for later ones to start from.
struct Request {
  std::vector<Token> prompt;
  int max_tokens = -1;  // negative for no limit
  SamplingOptions sampling;
  int reuse_limit = std::numeric_limits<int>::max();  // the most prompt tokens to take from earlier requests
  int prompt_outputs =
      1;  // `on_logits` sees this many of the prompt's last tokens, then each generated token but the last

  std::function<void(int position, std::span<const float> logits)> on_logits;
  std::function<Token(std::span<const float> logits)> choose;  // if set, picks each token in place of the sampler
  std::function<bool(Token)> on_token;                         // returns whether to go on
  std::function<void(const Outcome&)> on_finish;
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

  // Fails at once if the prompt is empty or longer than the context, or an option is out of range.
  RequestId submit(Request request);
  // The request ends at the start of the next step. What it computed stays available to later requests.
  void cancel(RequestId id);

  // Makes one pass over the weights. Returns whether any request is left.
  bool step();
  void run() {
    while (step()) {
    }
  }

  // The state that finished requests left for the longest start of `tokens`, which may be none of them.
  std::vector<uint8_t> save(std::span<const Token> tokens);
  // Lets later requests start from a saved state, and returns its tokens. Fails if it is damaged or comes from another
  // model, back end or type of cache.
  std::vector<Token> restore(std::span<const uint8_t> bytes);

 private:
  struct Sequence {
    RequestId id;
    Request request;
    Sampler sampler;
    std::vector<Token> tokens;  // the prompt, then what was generated
    int first_output;           // the first position whose logits are needed
    SequenceState state;
    Outcome outcome;
    int snapshot_at = 0;  // the length at which a copy of the state is kept; 0 for none
    bool done = false;
  };

  void admit();
  void resume(Sequence& sequence);
  void limit_kept(int room);
  Work pending_work(const Sequence& sequence) const;
  std::vector<Sequence*> build_step();
  void after_step(Sequence& sequence, const Span& span);
  void deliver(Sequence& sequence, int position, std::span<const float> logits);
  void retire();

  const Program& program_;
  Backend& backend_;
  Capacity capacity_;
  StateStore store_;
  KeptStates kept_;
  int most_states_;  // running and kept together
  RequestId next_id_ = 0;
  std::list<Sequence> waiting_;
  std::list<Sequence> running_;
  Step step_;
};

}  // namespace quern
