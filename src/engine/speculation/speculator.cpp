#include "engine/speculation/speculator.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "engine/engine.h"

namespace quern {
namespace {

constexpr double kDefaultDrafterChance = 0.7;
// A drafter is judged only when it is used, so its record fades in each step until it gets another try.
constexpr double kFadeWhileUnused = 0.99;

DraftPlan take_all(std::span<const Offer> offers, int budget) {
  DraftPlan plan;
  for (const Offer& offer : offers) {
    plan.lengths.push_back(std::min<int>(std::ssize(offer.chances), budget));
    budget -= plan.lengths.back();
  }
  return plan;
}

}  // namespace

Speculator::Speculator(const Program& program, Backend& backend, const EngineOptions& options)
    : options_(options.speculation), vocabulary_(program.vocabulary()) {
  if (options_.most == 0) return;
  if (options_.draft_program != nullptr) {
    drafter_ = make_model_drafter(options);
  } else if (program.mtp_head) {
    drafter_ = make_block_drafter(backend);
  }
}

void Speculator::read_ahead(const Owner& owner, std::span<const Token> text) {
  if (drafter_) drafter_->read_ahead(owner, text);
}

// Each sequence offers the source whose first guess is likelier.
std::vector<Offer> Speculator::offers(std::span<const DraftJob> jobs, bool with_drafter) const {
  std::vector<Offer> all;
  for (const DraftJob& job : jobs) {
    const int length = std::min(job.length, options_.most);
    Offer offer = {job.drafting->lookup.chances(length)};
    const double chance = job.drafting->drafter_tally.chance(kDefaultDrafterChance);
    if (with_drafter && (offer.chances.empty() || offer.chances[0] < chance)) {
      offer = {std::vector(length, chance), true};
    }
    all.push_back(std::move(offer));
  }
  return all;
}

void Speculator::plan(std::span<DraftJob> jobs, int tokens, int budget) {
  if (options_.lookup) {
    for (const DraftJob& job : jobs) job.drafting->lookup.follow(job.text);
  }
  std::vector<Offer> chosen = offers(jobs, drafter_ != nullptr);
  DraftPlan best = options_.adaptive ? plan_drafts(chosen, tokens, budget, costs_) : take_all(chosen, budget);
  if (drafter_ && options_.adaptive) {
    // Worse guesses may still be the better buy, since they take no passes.
    std::vector<Offer> free = offers(jobs, false);
    DraftPlan other = plan_drafts(free, tokens, budget, costs_);
    if (other.gain > best.gain) {
      chosen = std::move(free);
      best = std::move(other);
    }
  }
  for (size_t i = 0; i < jobs.size(); ++i) {
    Drafting& drafting = *jobs[i].drafting;
    jobs[i].length = best.lengths[i] < options_.least ? 0 : best.lengths[i];
    drafting.by_drafter = chosen[i].needs_passes && jobs[i].length > 0;
    if (!drafting.by_drafter) drafting.drafter_tally.fade(kFadeWhileUnused);
  }
}

void Speculator::draft(std::span<const DraftJob> jobs, std::vector<Copy>& copies) {
  std::vector<DraftJob> for_drafter;
  for (const DraftJob& job : jobs) {
    if (job.length == 0) continue;
    if (job.drafting->by_drafter) {
      for_drafter.push_back(job);
    } else {
      job.drafting->draft = job.drafting->lookup.guess(job.text, job.length);
    }
  }
  if (for_drafter.empty()) return;

  const auto start = std::chrono::steady_clock::now();
  try {
    drafter_->draft(for_drafter, copies);
  } catch (const Error&) {
    failure_ = std::current_exception();
    drafter_.reset();
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  int passes = 0;
  for (const DraftJob& job : for_drafter) {
    std::vector<Token>& draft = job.drafting->draft;
    passes = std::max<int>(passes, std::ssize(draft));
    draft.erase(std::ranges::find_if(draft, [&](Token token) { return token >= vocabulary_; }), draft.end());
    // A drafter that cannot read this text should leave it to the lookup.
    if (draft.empty()) job.drafting->drafter_tally.record(false);
  }
  if (passes > 0) costs_.record_passes(passes, time.count());
}

void Speculator::record_check(Drafting& drafting, bool right) {
  if (!drafting.by_drafter) return;
  drafting.drafter_tally.record(right);
  last_tally_ = drafting.drafter_tally;
}

void Speculator::raise_failure() {
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

}  // namespace quern
