#include "engine/speculation/speculator.h"

#include <algorithm>
#include <utility>

#include "engine/engine.h"

namespace quern {
namespace {

constexpr double kDefaultDrafterChance = 0.7;
// A drafter's acceptance rate is measured only when it is used, so it decays to the prior until it is tried again.
constexpr double kFadeWhileUnused = 0.99;

DraftPlan take_all(std::span<const DraftOffer> offers, int budget) {
  DraftPlan plan;
  for (const DraftOffer& offer : offers) {
    plan.lengths.push_back(std::min<int>(std::ssize(offer.chances), budget));
    budget -= plan.lengths.back();
  }
  return plan;
}

}  // namespace

Speculator::Speculator(const Program& program, Backend& backend, const EngineOptions& options)
    : options_(options.speculation), vocabulary_(program.vocabulary()), clock_(options.clock) {
  if (options_.max_draft == 0) return;
  if (options_.draft_program != nullptr) {
    drafter_ = make_model_drafter(options);
  } else if (program.mtp_head) {
    drafter_ = make_mtp_drafter(backend);
  }
}

void Speculator::read_ahead(const Owner& owner, std::span<const Token> text) {
  if (drafter_) drafter_->read_ahead(owner, text);
}

// Each sequence offers the source whose first token is more likely to be accepted.
std::vector<DraftOffer> Speculator::offers(std::span<const DraftJob> jobs, bool with_drafter) const {
  std::vector<DraftOffer> all;
  for (const DraftJob& job : jobs) {
    const int length = std::min(job.length, options_.max_draft);
    DraftOffer offer = {job.drafting->lookup.chances(length)};
    const double chance = job.drafting->drafter_rate.chance(kDefaultDrafterChance);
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
  std::vector<DraftOffer> chosen = offers(jobs, drafter_ != nullptr);
  DraftPlan best = options_.adaptive ? plan_drafts(chosen, tokens, budget, costs_) : take_all(chosen, budget);
  if (drafter_ && options_.adaptive) {
    // N-gram drafts may win despite a lower acceptance rate, since they need no forward pass.
    std::vector<DraftOffer> free = offers(jobs, false);
    DraftPlan other = plan_drafts(free, tokens, budget, costs_);
    if (other.gain > best.gain) {
      chosen = std::move(free);
      best = std::move(other);
    }
  }
  for (size_t i = 0; i < jobs.size(); ++i) {
    DraftState& drafting = *jobs[i].drafting;
    jobs[i].length = best.lengths[i] < options_.min_draft ? 0 : best.lengths[i];
    drafting.by_drafter = chosen[i].needs_passes && jobs[i].length > 0;
    if (!drafting.by_drafter) drafting.drafter_rate.fade(kFadeWhileUnused);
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

  const double start = clock_();
  try {
    drafter_->draft(for_drafter, copies);
  } catch (const Error&) {
    failure_ = std::current_exception();
    drafter_.reset();
  }
  const double seconds = clock_() - start;
  int passes = 0;
  for (const DraftJob& job : for_drafter) {
    std::vector<Token>& draft = job.drafting->draft;
    passes = std::max<int>(passes, std::ssize(draft));
    draft.erase(std::ranges::find_if(draft, [&](Token token) { return token >= vocabulary_; }), draft.end());
    // A drafter that cannot read this text should leave it to the lookup.
    if (draft.empty()) job.drafting->drafter_rate.record(false);
  }
  if (passes > 0) costs_.record_passes(passes, seconds);
}

void Speculator::record_check(DraftState& drafting, bool right) {
  if (!drafting.by_drafter) return;
  drafting.drafter_rate.record(right);
  last_rate_ = drafting.drafter_rate;
}

void Speculator::raise_failure() {
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

}  // namespace quern
