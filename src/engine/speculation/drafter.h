#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/owner.h"
#include "engine/sampler.h"
#include "engine/speculation/lookup.h"
#include "engine/state_store.h"

namespace quern {

struct EngineOptions;

// What speculation keeps for one sequence.
struct DraftState {
  std::vector<Token> draft;  // being verified by the pending step
  bool by_drafter = false;   // and not by lookup
  NgramLookup lookup;
  AcceptanceRate drafter_rate;
  std::vector<float> embedding;  // the row of Program::embedding that led to the last token, for an MTP head
  Owner owner = {};
};

// A sequence that is about to run its last token, and could check a draft with it.
struct DraftJob {
  std::span<const Token> text;
  Sampler* sampler;
  const SequenceState* state;  // has room for the draft by the time it is made
  DraftState* drafting;
  int length;  // the most tokens
};

// Drafts with a draft model or an MTP head. It samples as the request does, with the same random numbers, which makes
// the two agree more often than greedy drafting would.
class Drafter {
 public:
  virtual ~Drafter() = default;

  // Fills in each job's draft, which may come out short. `copies` are those that the jobs' states still wait for; if
  // they are done here, they are cleared.
  virtual void draft(std::span<const DraftJob> jobs, std::vector<Copy>& copies) = 0;
  // Tells of a prompt as it is computed, so that a first draft has no long text to catch up on.
  virtual void read_ahead(const Owner& /*owner*/, std::span<const Token> /*text*/) {}
  // What it takes besides the engine's own back end.
  virtual int64_t memory_limit() const { return 0; }
};

// Loads `options.speculation.draft_program` into an engine of its own.
std::unique_ptr<Drafter> make_model_drafter(const EngineOptions& options);
// Runs the MTP head of the program that `backend` holds.
std::unique_ptr<Drafter> make_mtp_drafter(Backend& backend);

}  // namespace quern
