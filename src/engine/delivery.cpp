// How the engine turns a finished step's logits into tokens and callbacks.
#include "engine/engine.h"

namespace quern {
namespace {

[[noreturn]] void fail_not_finite(const Program& program) {
  if (const auto name = find_broken_tensor(program)) {
    fail("the model file is damaged: tensor {} holds NaN or infinite weights", *name);
  }
  fail("the model's output is NaN or infinite although its weights are finite; the file is probably damaged");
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
    cache_.clear();  // it has the step's snapshots already
    throw;
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - pending.start;
  if (std::ranges::all_of(pending.spans, [](const Span& span) { return span.tokens == span.outputs; })) {
    int tokens = 0;
    for (const Span& span : pending.spans) tokens += span.tokens;
    speculator_->record_step(tokens, std::ssize(members), time.count());
  }
  std::vector<const Sequence*> reading;
  for (const Sequence* member : members) {
    if (member->outcome.generated_tokens == 0 && member->request.max_tokens != 0) reading.push_back(member);
  }

  const auto roll_all_back = [&] {
    for (size_t i = 0; i < members.size(); ++i) roll_back(*members[i], pending.spans[i]);
  };
  try {
    for (int i = 0, row = 0; i < std::ssize(members); row += pending.spans[i++].outputs) {
      deliver_rows(*members[i], pending.spans[i], logits, row);
    }
  } catch (...) {
    roll_all_back();
    throw;
  }
  roll_all_back();
  for (const Sequence* member : reading) {
    if (!member->done)
      speculator_->read_ahead(member->request.owner, std::span(member->tokens).first(member->state.length));
  }
}

void Engine::deliver_rows(Sequence& sequence, const Span& span, const Logits& logits, int first_row) {
  DraftState& drafting = sequence.drafting;
  try {
    for (int output = 0; output < span.outputs; ++output) {
      if (output > 0 && !drafting.draft.empty() && !accepts(sequence, output - 1)) break;
      deliver(sequence, span.position + span.tokens - span.outputs + output, logits, first_row + output);
      if (!program_.mtp_head) continue;
      const float* embedding = logits.embedding(first_row + output);
      drafting.embedding.assign(embedding, embedding + program_.embedding.width);
    }
  } catch (const Error& error) {
    if (!sequence.request.on_error) throw;
    sequence.done = true;
    sequence.outcome.finish = Finish::kFailed;
    sequence.request.on_error(error);
  }
}

void Engine::deliver(Sequence& sequence, int position, const Logits& all, int row) {
  if (sequence.done) return;
  const std::span<const float> logits = all.candidates != nullptr ? std::span<const float>() : all.row(row);
  if (!all_finite(logits)) fail_not_finite(program_);
  const Request& request = sequence.request;
  sequence.first_output = position + 1;
  if (request.on_logits) request.on_logits(position, logits);
  if (sequence.done || position + 1 < std::ssize(sequence.tokens)) return;

  if (request.max_tokens == 0) return sequence.end(Finish::kLength);
  const Token token = request.choose              ? request.choose(logits)
                      : all.candidates == nullptr ? sequence.sampler.sample(logits, sequence.tokens)
                                                  : sequence.sampler.sample_among(all.candidates_of(row), position + 1);
  if (token < 0 || token >= program_.vocabulary()) fail("token {} was chosen, which the model does not have", token);
  sequence.tokens.push_back(token);
  ++sequence.outcome.generated_tokens;
  if (request.on_token && !request.on_token(token)) sequence.end(Finish::kStopped);
  if (sequence.outcome.generated_tokens == request.max_tokens) sequence.end(Finish::kLength);
  if (position + 1 == capacity_.context) sequence.end(Finish::kContextFull);
}

}  // namespace quern
