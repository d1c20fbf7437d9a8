#include "engine/speculation/speculator.h"

#include <algorithm>
#include <utility>

#include "base/bits.h"
#include "engine/engine.h"

namespace quern {
namespace {

// A block is this much longer than planned, in case the drafter turns out sure of all of it.
constexpr int kSpareMasks = 2;

DraftPlan take_all(std::span<const DraftOffer> offers, int budget) {
  DraftPlan plan;
  for (const DraftOffer& offer : offers) {
    plan.lengths.push_back(std::min<int>(std::ssize(offer.chances), budget));
    budget -= plan.lengths.back();
  }
  return plan;
}

// For each token of the job's draft, the chance that it is right if those before it are.
std::vector<double> chances_of(const DraftState& drafting) {
  if (!drafting.by_drafter) return drafting.free.chances(std::ssize(drafting.draft));
  std::vector<double> chances;
  chances.reserve(drafting.guesses.size());
  for (const Guess& guess : drafting.guesses) chances.push_back(drafting.record.chance(guess));
  return chances;
}

}  // namespace

Speculator::Speculator(const Program& program, Backend& backend, const EngineOptions& options)
    : options_(options.speculation),
      guesser_(program.vocabulary(), program.drafter && options_.draft_program == nullptr
                                         ? std::span<const Token>(program.drafter->tokens)
                                         : std::span<const Token>()),
      clock_(options.clock) {
  if (options_.max_draft == 0) return;
  if (options_.draft_program != nullptr) {
    drafter_ = make_model_drafter(options);
  } else if (program.can_draft()) {
    drafter_ = make_trained_drafter(program, backend);
  }
}

void Speculator::read_ahead(const Owner& owner, std::span<const Token> text) {
  if (drafter_) drafter_->read_ahead(owner, text);
}

// The text shows which of the last guesses were right, even one that was cut from the draft.
void Speculator::follow(const DraftJob& job) {
  DraftState& drafting = *job.drafting;
  if (options_.lookup) drafting.lookup.follow(job.text);
  drafting.free.renew(job.text, drafting.lookup, job.mask, std::min(job.length, options_.max_draft));
  size_t position = drafting.guessed_after;
  for (const Guess& guess : std::exchange(drafting.guesses, {})) {
    if (position == job.text.size()) break;
    drafting.record.record(guess, job.text[position]);
    last_record_ = drafting.record;
    if (guess.token != job.text[position++]) break;
  }
}

// Each sequence offers the source whose first token is more likely to be accepted.
std::vector<DraftOffer> Speculator::offers(std::span<const DraftJob> jobs, bool with_drafter) const {
  std::vector<DraftOffer> all;
  for (const DraftJob& job : jobs) {
    const int length = std::min(job.length, options_.max_draft);
    DraftOffer offer = {job.drafting->free.chances(length)};
    const double chance = job.drafting->record.chance();
    if (with_drafter && (offer.chances.empty() || offer.chances[0] < chance)) {
      const std::optional<int> block = drafter_->longest_block();
      offer = {std::vector(std::min(length, block.value_or(length)), chance), block.value_or(1)};
    }
    all.push_back(std::move(offer));
  }
  return all;
}

void Speculator::plan(std::span<DraftJob> jobs, int tokens, int budget) {
  for (const DraftJob& job : jobs) follow(job);
  std::vector<DraftOffer> chosen = offers(jobs, drafter_ != nullptr);
  DraftPlan best = options_.adaptive ? plan_drafts(chosen, tokens, budget, costs_) : take_all(chosen, budget);
  if (drafter_ && options_.adaptive) {
    // Free drafts may win despite a lower acceptance rate, since they need no forward pass.
    std::vector<DraftOffer> free = offers(jobs, false);
    DraftPlan other = plan_drafts(free, tokens, budget, costs_);
    if (other.gain > best.gain) {
      chosen = std::move(free);
      best = std::move(other);
    }
  }
  plain_tokens_ = tokens;
  planned_speed_ = best.gain * tokens / costs_.of_step(tokens);

  int by_drafter = 0;
  for (size_t i = 0; i < jobs.size(); ++i) {
    DraftState& drafting = *jobs[i].drafting;
    jobs[i].length = best.lengths[i] < options_.min_draft ? 0 : best.lengths[i];
    budget -= jobs[i].length;
    drafting.by_drafter = chosen[i].tokens_per_pass > 0 && jobs[i].length > 0;
    by_drafter += drafting.by_drafter ? 1 : 0;
    if (!drafting.by_drafter) drafting.record.fade();
  }
  // The plan knew only the drafter's average, so its drafts get room to go on while it is sure.
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (!jobs[i].drafting->by_drafter) continue;
    const int spare = std::min(budget / by_drafter, drafter_->longest_block() ? kSpareMasks : budget);
    jobs[i].length = std::min<int>(jobs[i].length + spare, std::ssize(chosen[i].chances));
  }
}

void Speculator::draft(std::span<const DraftJob> jobs, std::vector<Copy>& copies) {
  std::vector<DraftJob> for_drafter;
  int tokens = plain_tokens_;
  for (const DraftJob& job : jobs) {
    if (job.length == 0) continue;
    if (job.drafting->by_drafter) {
      job.drafting->guessed_after = job.text.size();
      for_drafter.push_back(job);
    } else {
      job.drafting->draft = job.drafting->free.tokens(job.length);
      tokens += job.length;
    }
  }
  if (for_drafter.empty()) return;

  const int tokens_per_pass = drafter_->longest_block().value_or(1);
  const double start = clock_();
  run_drafter(for_drafter, tokens, copies);
  const double seconds = clock_() - start;
  int passes = 0;
  for (const DraftJob& job : for_drafter) {
    passes = std::max<int>(passes, ceil_div(std::ssize(job.drafting->draft), tokens_per_pass));
    // A drafter that cannot read this text should leave it to the lookup.
    if (job.drafting->draft.empty()) job.drafting->record.record_no_guess();
  }
  if (passes > 0) costs_.record_passes(passes, seconds);
  if (options_.adaptive) trim(jobs, passes);
}

// A draft grows while its next token promises more than the same time would give at the planned speed. `tokens` are in
// the step so far.
void Speculator::run_drafter(std::span<const DraftJob> jobs, int tokens, std::vector<Copy>& copies) {
  const double pass = drafter_->longest_block() ? 0 : costs_.of_pass();
  int growing = std::ssize(jobs);
  const auto on_logits = [&](const DraftJob& job, std::span<const float> logits) {
    DraftState& drafting = *job.drafting;
    drafting.guesses.push_back(guesser_.guess(job, logits));
    drafting.draft.push_back(drafting.guesses.back().token);
    ++tokens;
    double promise = drafting.record.chance();
    for (const double chance : chances_of(drafting)) promise *= chance;
    const double cost = costs_.of_step(tokens + 1) - costs_.of_step(tokens) + pass / growing;
    const int length = std::ssize(drafting.draft);
    const bool grows =
        length < job.length && (!options_.adaptive || length < options_.min_draft || promise > cost * planned_speed_);
    growing -= grows ? 0 : 1;
    return grows;
  };
  try {
    drafter_->draft(jobs, copies, on_logits);
  } catch (const Error& error) {
    drafter_.reset();
    if (options_.on_drafter_error) return options_.on_drafter_error(error);
    failure_ = std::current_exception();
  }
}

// Plans again, now that the passes are spent and the drafter's confidence in each token is known.
void Speculator::trim(std::span<const DraftJob> jobs, int passes) const {
  std::vector<DraftOffer> made;
  int tokens = 0;
  for (const DraftJob& job : jobs) {
    made.push_back({chances_of(*job.drafting)});
    tokens += std::ssize(job.drafting->draft);
  }
  const DraftPlan plan = plan_drafts(made, plain_tokens_, tokens, costs_, passes);
  for (size_t i = 0; i < jobs.size(); ++i) {
    std::vector<Token>& draft = jobs[i].drafting->draft;
    draft.resize(std::min<size_t>(draft.size(), std::max(plan.lengths[i], options_.min_draft)));
  }
}

void Speculator::raise_failure() {
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

}  // namespace quern
