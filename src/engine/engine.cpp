#include "engine/engine.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "base/error.h"
#include "engine/saved_state.h"

namespace quern {
namespace {

// Chat templates end a prompt with a few tokens, such as `<think>`, that the next turn's prompt does not repeat. A
// model that cannot go back needs a snapshot ahead of them.
constexpr int kUnrepeatedTokens = 8;
// A snapshot may cost a pass over the weights, so it is not taken this close to where the request started.
constexpr int kMinSnapshotGain = 32;

// Written on the bits and without an early exit, so that it vectorises.
bool all_finite(std::span<const float> values) {
  constexpr uint32_t kExponent = 0x7F800000;
  constexpr uint32_t kExponentUnit = 0x00800000;
  uint32_t carries = 0;
  for (const float value : values) carries |= (std::bit_cast<uint32_t>(value) & kExponent) + kExponentUnit;
  return carries >> 31 == 0;
}

[[noreturn]] void fail_not_finite(const Program& program) {
  if (const auto name = find_broken_tensor(program)) {
    fail("the model file is damaged: tensor {} holds NaN or infinite weights", *name);
  }
  fail("the model's output is NaN or infinite although its weights are finite; the file is probably damaged");
}

}  // namespace

Engine::Engine(const Program& program, Backend& backend, const EngineOptions& options)
    : program_(program),
      backend_(backend),
      capacity_(plan_capacity(program, backend, options)),
      store_(StateKinds::of(program), capacity_),
      kept_(store_),
      most_states_(capacity_.sequences + (store_.kinds().rewindable() ? 0 : options.snapshots)) {
  backend_.load(program_, capacity_);
}

RequestId Engine::submit(Request request) {
  const int64_t length = std::ssize(request.prompt);
  if (length == 0) fail("the prompt is empty");
  if (length > capacity_.context) fail("the prompt has {} tokens, but the context holds {}", length, capacity_.context);
  for (const Token token : request.prompt) {
    if (token < 0 || token >= program_.vocabulary()) {
      fail("the prompt holds token {}, but the model has {} tokens", token, program_.vocabulary());
    }
  }
  Sampler sampler(request.sampling, program_.vocabulary());
  const bool needs_logits = request.max_tokens != 0 || request.on_logits;
  const int first_output = length - (needs_logits ? std::clamp<int64_t>(request.prompt_outputs, 1, length) : 0);
  std::vector<Token> tokens = std::move(request.prompt);
  waiting_.push_back({next_id_, std::move(request), std::move(sampler), std::move(tokens), first_output});
  return next_id_++;
}

void Engine::cancel(RequestId id) {
  for (auto* list : {&waiting_, &running_}) {
    const auto found = std::ranges::find(*list, id, &Sequence::id);
    if (found == list->end() || found->done) continue;
    found->done = true;
    found->outcome.finish = Finish::kCancelled;
  }
}

bool Engine::step() {
  retire();
  admit();
  const std::vector<Sequence*> members = build_step();
  if (!members.empty()) {
    const Logits logits = backend_.run(step_);
    for (size_t i = 0; i < members.size(); ++i) after_step(*members[i], step_.spans[i]);
    int row = 0;
    for (size_t i = 0; i < members.size(); ++i) {
      const int end = members[i]->state.length;
      for (int position = end - step_.spans[i].outputs; position < end; ++position) {
        deliver(*members[i], position, logits.row(row++));
      }
    }
  }
  retire();
  return !running_.empty() || !waiting_.empty();
}

void Engine::admit() {
  while (!waiting_.empty() && std::ssize(running_) < capacity_.sequences) {
    running_.splice(running_.end(), waiting_, waiting_.begin());
    resume(running_.back());
  }
  // Only now, so that no request loses its start to one that came just before it.
  limit_kept(0);
}

void Engine::resume(Sequence& sequence) {
  const Request& request = sequence.request;
  const int length = std::ssize(sequence.tokens);
  sequence.state =
      kept_.resume(std::span(sequence.tokens).first(std::clamp(request.reuse_limit, 0, sequence.first_output)));
  sequence.outcome.cached_tokens = sequence.state.length;
  if (sequence.state.length == length) sequence.done = true;

  // A request that generates nothing or sets its own limit on reuse is no turn of a conversation.
  const bool is_turn = request.max_tokens != 0 && request.reuse_limit >= length;
  if (is_turn && most_states_ > capacity_.sequences &&
      length - kUnrepeatedTokens - sequence.state.length >= kMinSnapshotGain) {
    sequence.snapshot_at = length - kUnrepeatedTokens;
  }
}

// Drops kept states until `room` more would fit.
void Engine::limit_kept(int room) {
  while (kept_.size() + std::ssize(running_) + room > most_states_ && kept_.drop_one()) {
  }
}

Work Engine::pending_work(const Sequence& sequence) const {
  if (sequence.done) return {};
  const int computed = sequence.state.length;
  // Recurrent state can be seen only between steps.
  const bool pauses = store_.kinds().recurrent && computed < sequence.snapshot_at;
  const int end = pauses ? sequence.snapshot_at : std::ssize(sequence.tokens);
  return {end - computed, std::max(0, end - std::max(computed, sequence.first_output))};
}

std::vector<Engine::Sequence*> Engine::build_step() {
  std::vector<Work> pending;
  pending.reserve(running_.size());
  for (const Sequence& sequence : running_) pending.push_back(pending_work(sequence));
  const std::vector<Work> granted = schedule(pending, {capacity_.step_tokens, capacity_.step_outputs});

  step_.copies.clear();
  step_.tokens.clear();
  step_.spans.clear();
  std::vector<Sequence*> members;
  auto work = granted.begin();
  for (Sequence& sequence : running_) {
    const auto [tokens, outputs] = *work++;
    if (tokens == 0) continue;
    const int position = sequence.state.length;
    while (!store_.extend(sequence.state, tokens, step_)) {
      // The running sequences alone always fit.
      if (!kept_.drop_one()) fail("the pages of the context ran out");
    }
    step_.tokens.insert(step_.tokens.end(), &sequence.tokens[position], &sequence.tokens[position] + tokens);
    step_.spans.push_back(
        {position, tokens, outputs, sequence.state.pages, sequence.state.window_pages, sequence.state.slot});
    members.push_back(&sequence);
  }
  return members;
}

void Engine::after_step(Sequence& sequence, const Span& span) {
  if (span.position < sequence.snapshot_at && sequence.snapshot_at <= sequence.state.length) {
    limit_kept(1);
    kept_.keep(sequence.tokens, store_.fork(sequence.state, sequence.snapshot_at));
  }
  store_.slide(sequence.state);
  const int length = std::ssize(sequence.tokens);
  if (sequence.state.length == length && sequence.first_output == length) sequence.done = true;
}

void Engine::deliver(Sequence& sequence, int position, std::span<const float> logits) {
  if (sequence.done) return;
  if (!all_finite(logits)) fail_not_finite(program_);
  const Request& request = sequence.request;
  if (request.on_logits) request.on_logits(position, logits);
  if (sequence.done || position + 1 < std::ssize(sequence.tokens)) return;

  const auto finish = [&](Finish reason) {
    if (!std::exchange(sequence.done, true)) sequence.outcome.finish = reason;
  };
  if (request.max_tokens == 0) return finish(Finish::kLength);
  const Token token = request.choose ? request.choose(logits) : sequence.sampler.sample(logits, sequence.tokens);
  if (token < 0 || token >= program_.vocabulary()) fail("token {} was chosen, which the model does not have", token);
  sequence.tokens.push_back(token);
  ++sequence.outcome.generated_tokens;
  if (request.on_token && !request.on_token(token)) finish(Finish::kStopped);
  if (sequence.outcome.generated_tokens == request.max_tokens) finish(Finish::kLength);
  if (sequence.state.length == capacity_.context) finish(Finish::kContextFull);
}

void Engine::retire() {
  std::list<Sequence> finished;
  for (auto* list : {&running_, &waiting_}) {
    for (auto next = list->begin(); next != list->end();) {
      const auto sequence = next++;
      if (sequence->done) finished.splice(finished.end(), *list, sequence);
    }
  }
  for (Sequence& sequence : finished) kept_.keep(sequence.tokens, std::move(sequence.state));
  for (const Sequence& sequence : finished) {
    if (sequence.request.on_finish) sequence.request.on_finish(sequence.outcome);
  }
}

std::vector<uint8_t> Engine::save(std::span<const Token> tokens) {
  SequenceState state = kept_.resume(tokens);
  std::vector<uint8_t> bytes = StateCodec(program_, backend_, capacity_).save(tokens, state);
  store_.release(state);
  return bytes;
}

std::vector<Token> Engine::restore(std::span<const uint8_t> bytes) {
  const StateCodec codec(program_, backend_, capacity_);
  std::vector<Token> tokens = codec.check(bytes);
  if (tokens.empty()) return tokens;
  limit_kept(1);
  std::optional<SequenceState> state = store_.allocate(std::ssize(tokens));
  while (!state && kept_.drop_one()) state = store_.allocate(std::ssize(tokens));
  if (!state) fail("the running requests leave no room for a saved state of {} tokens", tokens.size());
  if (!codec.restore(bytes, *state)) {
    store_.release(*state);
    fail("the saved state is cut off or damaged");
  }
  kept_.keep(tokens, std::move(*state));
  return tokens;
}

}  // namespace quern
