#pragma once

#include <exception>
#include <functional>

#include "engine/speculation/drafter.h"
#include "engine/speculation/guesser.h"
#include "engine/speculation/options.h"
#include "engine/speculation/planner.h"

namespace quern {

// Decides which sequences of a step get drafts, how long and from which source, and makes them.
class Speculator {
 public:
  // `backend` must have loaded `program`.
  Speculator(const Program& program, Backend& backend, const EngineOptions& options);

  // For a new sequence, which starts from what the last one learned about the drafter.
  DraftState start(const Owner& owner) const { return {.record = last_record_, .owner = owner}; }
  void read_ahead(const Owner& owner, std::span<const Token> text);

  // Shortens each job to the most that may pay in a step of `tokens` that has room for `budget` more.
  void plan(std::span<DraftJob> jobs, int tokens, int budget);
  // Makes the drafts of the last plan. `copies` are the step's, of which a trained drafter needs the results.
  void draft(std::span<const DraftJob> jobs, std::vector<Copy>& copies);

  void record_step(int tokens, int sequences, double seconds) { costs_.record_step(tokens, sequences, seconds); }

  // Throws a drafter's error, which is held back until the step has completed. The drafter is not used again.
  void raise_failure();
  int64_t memory_limit() const { return drafter_ ? drafter_->memory_limit() : 0; }

 private:
  void follow(const DraftJob& job);
  std::vector<DraftOffer> offers(std::span<const DraftJob> jobs, bool with_drafter) const;
  void run_drafter(std::span<const DraftJob> jobs, int tokens, std::vector<Copy>& copies);
  void trim(std::span<const DraftJob> jobs, int passes) const;

  SpeculationOptions options_;
  Guesser guesser_;
  std::unique_ptr<Drafter> drafter_;
  std::exception_ptr failure_;
  std::function<double()> clock_;
  StepCosts costs_;
  DrafterRecord last_record_;
  // Of the last plan: the step's tokens without drafts, and the tokens expected in the time of a step of one.
  int plain_tokens_ = 0;
  double planned_speed_ = 0;
};

}  // namespace quern
