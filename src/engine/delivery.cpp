// How the engine turns a finished step's logits into tokens and callbacks.
#include "engine/engine.h"

namespace quern {
namespace {

void check_finite(const Program& program, std::span<const float> logits) {
  if (all_finite(logits)) return;
  if (const auto name = find_broken_tensor(program)) {
    fail("the model file is damaged: tensor {} holds NaN or infinite weights", *name);
  }
  fail("the model's output is NaN or infinite although its weights are finite; the file is probably damaged");
}

void report_progress(Sequence& sequence, const Span& span) {
  const int cached = sequence.outcome.cached_tokens;
  for (const int done : {cached, std::min(span.position + span.tokens, sequence.prompt_length())}) {
    if (done > sequence.progress) sequence.request.on_progress(cached, sequence.progress = done);
  }
}

}  // namespace

void Engine::complete_step() {
  const PendingStep pending = std::move(pending_steps_.front());
  pending_steps_.pop_front();
  const std::vector<Sequence*>& members = pending.members;
  for (Sequence* member : members) --member->pending_steps;
  Logits logits;
  try {
    logits = backend_.finish();
    files_.check_unchanged();
  } catch (...) {
    for (Sequence* member : members) member->invalidate();
    cache_.clear();  // it holds snapshots that the failed step was to write
    throw;
  }
  record_time(pending);
  std::vector<const Sequence*> prefilling;
  for (const Sequence* member : members) {
    if (member->outcome.generated_tokens == 0 && member->request.max_tokens != 0) prefilling.push_back(member);
  }

  const auto roll_all_back = [&] {
    for (size_t i = 0; i < members.size(); ++i) roll_back(*members[i], pending.spans[i]);
  };
  try {
    std::vector<std::optional<Sample>> samples = sample_batch(pending, logits);
    for (int i = 0, row = 0; i < std::ssize(members); row += pending.spans[i++].outputs) {
      deliver_rows(*members[i], pending.spans[i], logits, row, std::move(samples[i]));
    }
  } catch (...) {
    roll_all_back();
    throw;
  }
  roll_all_back();
  for (const Sequence* member : prefilling) {
    if (!member->done)
      speculator_->read_ahead(member->request.owner, std::span(member->tokens).first(member->state.length));
  }
}

void Engine::record_time(const PendingStep& pending) {
  const double seconds = clock_() - pending.start;
  int decode_tokens = 0;
  int prefill_tokens = 0;
  for (const Span& span : pending.spans) (span.tokens == span.outputs ? decode_tokens : prefill_tokens) += span.tokens;
  scheduler_.record_step(decode_tokens, prefill_tokens, seconds);
  if (prefill_tokens == 0) speculator_->record_step(decode_tokens, std::ssize(pending.members), seconds);
}

// Touches only this sequence's sampler and mask, and never throws, so any thread may call it.
Engine::Sample Engine::sample(Sequence& sequence, const Logits& logits, int row) const {
  const Request& request = sequence.request;
  try {
    if (logits.has_candidates(row))
      return {sequence.sampler.sample_among(logits.candidates_of(row), sequence.tokens.size())};
    check_finite(program_, logits.row(row));
    const Token token = request.choose ? request.choose(logits.row(row))
                                       : sequence.sampler.sample(logits.row(row), sequence.tokens, request.mask.get());
    if (!request.on_logprobs) return {token};
    if (request.sampling.post_sampling_probs) return {token, sequence.sampler.logprobs(request.top_logprobs)};
    return {token, TokenLogprobs::of(logits.row(row), token, request.top_logprobs)};
  } catch (...) {
    return {.error = std::current_exception()};
  }
}

// The next token of each member that has reached its end. The rows of a draft depend on that token, and follow later.
std::vector<std::optional<Engine::Sample>> Engine::sample_batch(const PendingStep& pending, const Logits& logits) {
  std::vector<std::pair<int, int>> jobs;  // a member and its row
  for (int i = 0, end_row = 0; i < std::ssize(pending.members); ++i) {
    const Sequence& sequence = *pending.members[i];
    const Span& span = pending.spans[i];
    end_row += span.outputs;
    const int drafted = span.position + span.tokens - sequence.length();
    if (!sequence.done && sequence.request.max_tokens != 0 && drafted >= 0) jobs.emplace_back(i, end_row - 1 - drafted);
  }
  std::vector<std::optional<Sample>> samples(pending.members.size());
  const auto run = [&](int64_t job, int /*thread*/) {
    const auto [member, row] = jobs[job];
    samples[member] = sample(*pending.members[member], logits, row);
  };
  const auto has_whole_row = [&](const std::pair<int, int>& job) { return !logits.has_candidates(job.second); };
  if (sampling_pool_ && std::ranges::count_if(jobs, has_whole_row) >= kMinParallelRows) {
    sampling_pool_->for_each(std::ssize(jobs), run);
  } else {
    for (int job = 0; job < std::ssize(jobs); ++job) run(job, 0);
  }
  return samples;
}

void Engine::deliver_rows(Sequence& sequence, const Span& span, const Logits& logits, int first_row,
                          std::optional<Sample> sampled) {
  const Request& request = sequence.request;
  DraftState& drafting = sequence.drafting;
  draft_counts_.drafts += drafting.draft.empty() ? 0 : 1;
  draft_counts_.tokens += std::ssize(drafting.draft);
  try {
    if (request.on_progress) report_progress(sequence, span);
    for (int output = 0; output < span.outputs && !sequence.done; ++output) {
      if (output > 0 && !drafting.draft.empty()) {
        if (!accepts(sequence, output - 1)) break;
        ++draft_counts_.accepted_tokens;
      }
      const int row = first_row + output;
      const int position = span.position + span.tokens - span.outputs + output;
      if (request.on_logits || sequence.is_scoring()) check_finite(program_, logits.row(row));
      if (sequence.is_scoring()) score_prompt(sequence, position, logits.row(row));
      sequence.first_output = position + 1;
      if (request.on_logits) request.on_logits(position, logits.row(row));
      if (sequence.done || position + 1 < sequence.length()) continue;

      if (request.max_tokens == 0) return sequence.end(Finish::kLength);
      append_token(sequence, sampled ? *std::exchange(sampled, std::nullopt) : sample(sequence, logits, row));
      if (const std::optional<Value> hidden = hidden_for_drafts(program_))
        drafting.hidden.assign(logits.embedding(row), logits.embedding(row) + hidden->width);
    }
  } catch (const Error& error) {
    if (!request.on_error) throw;
    sequence.done = true;
    sequence.outcome.finish = Finish::kFailed;
    request.on_error(error);
  }
}

void Engine::score_prompt(Sequence& sequence, int position, std::span<const float> logits) {
  const Request& request = sequence.request;
  if (!std::exchange(sequence.scores_sent, true)) {
    for (const TokenLogprobs& known : sequence.scores) request.on_prompt_logprobs(known);
  }
  if (position + 1 == sequence.prompt_length())
    return scores_.keep(request.owner, request.top_logprobs, sequence.tokens[0], std::exchange(sequence.scores, {}));
  TokenLogprobs score = TokenLogprobs::of(logits, sequence.tokens[position + 1], request.top_logprobs);
  if (position < ScoreCache::most_scores(request.top_logprobs)) sequence.scores.push_back(score);
  request.on_prompt_logprobs(std::move(score));
}

void Engine::append_token(Sequence& sequence, Sample sampled) {
  if (sampled.error) std::rethrow_exception(sampled.error);
  const Request& request = sequence.request;
  sequence.sampler.accept();
  if (request.mask) request.mask->accept(sampled.token);
  sequence.tokens.push_back(sampled.token);
  if (!sequence.tiles.empty()) sequence.keys_with_tiles.push_back(sampled.token);
  ++sequence.outcome.generated_tokens;
  if (request.on_logprobs) request.on_logprobs(std::move(sampled.logprobs));
  if (request.on_token && !request.on_token(sampled.token)) sequence.end(Finish::kStopped);
  if (sequence.outcome.generated_tokens == request.max_tokens) sequence.end(Finish::kLength);
  if (sequence.length() > capacity_.context) sequence.end(Finish::kContextFull);
}

}  // namespace quern
