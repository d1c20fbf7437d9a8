#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/owner.h"
#include "engine/sampler.h"
#include "engine/speculation/drafter_record.h"
#include "engine/speculation/free_draft.h"
#include "engine/speculation/lookup.h"
#include "engine/state_store.h"

namespace quern {

struct EngineOptions;

// What speculation keeps for one sequence.
struct DraftState {
  std::vector<Token> draft;  // being verified by the pending step
  bool by_drafter = false;   // and not from `free`
  NgramLookup lookup;
  FreeDraft free;
  DrafterRecord record;
  std::vector<Guess> guesses;  // the drafter's latest, until they are scored
  size_t guessed_after = 0;    // the length of the text before them
  std::vector<float> hidden;   // the row of Logits::embeddings that led to the last token, for a drafter that takes it
  std::vector<Token> cached;   // the text and guesses that a draft model last left in its prefix cache
  Owner owner = {};
};

// A sequence that is about to run its last token, and could check a draft with it.
struct DraftJob {
  std::span<const Token> text;
  Sampler* sampler;
  const SequenceState* state;  // has room for the draft by the time it is made
  DraftState* drafting;
  int length;  // the most tokens
  LogitMask* mask = nullptr;
  std::span<const Tile> tiles;
};

// Weights that guess a model's next tokens: a draft model, an MTP head or another trained drafter.
class Drafter {
 public:
  // Takes the logits of a job's next token, adds a guess to its draft, and returns whether to go on with that job.
  using OnLogits = std::function<bool(const DraftJob&, std::span<const float>)>;

  virtual ~Drafter() = default;

  // The longest draft, if a whole one takes one pass. Otherwise each token takes one.
  virtual std::optional<int> longest_block() const { return std::nullopt; }

  // Grows each job's draft, which may come out short. `copies` are those that the jobs' states still wait for; if
  // they are done here, they are cleared.
  virtual void draft(std::span<const DraftJob> jobs, std::vector<Copy>& copies, const OnLogits& on_logits) = 0;
  // Tells of a prompt as it is computed, so that a first draft has no long text to catch up on.
  virtual void read_ahead(const Owner& /*owner*/, std::span<const Token> /*text*/) {}
  // What it takes besides the engine's own back end.
  virtual int64_t memory_limit() const { return 0; }
};

// Loads `options.speculation.draft_program` into an engine of its own.
std::unique_ptr<Drafter> make_model_drafter(const EngineOptions& options);
// Runs the MTP head or the drafter of `program`, which `backend` holds.
std::unique_ptr<Drafter> make_trained_drafter(const Program& program, Backend& backend);

}  // namespace quern
