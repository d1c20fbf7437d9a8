#include "engine/engine.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.h"
#include "engine/scheduler.h"

namespace quern {
namespace {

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
      store_(capacity_.pages) {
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
  const int first_output = length - std::clamp<int64_t>(request.prompt_outputs, 1, length);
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
    int row = 0;
    for (size_t i = 0; i < members.size(); ++i) {
      const int end = members[i]->state.length;
      for (int position = end - step_.spans[i].outputs; position < end; ++position) {
        deliver(*members[i], position, logits.row(row++));
      }
    }
    retire();
  }
  return !running_.empty() || !waiting_.empty();
}

void Engine::admit() {
  while (!waiting_.empty() && std::ssize(running_) < capacity_.sequences) {
    running_.splice(running_.end(), waiting_, waiting_.begin());
    resume_from_kept(running_.back());
  }
}

void Engine::resume_from_kept(Sequence& sequence) {
  const int limit = std::min(sequence.first_output, sequence.request.reuse_limit);
  const Kept* best = nullptr;
  int best_length = 0;
  for (const Kept& kept : kept_) {
    const int common = std::ranges::mismatch(kept.tokens, sequence.tokens).in1 - kept.tokens.begin();
    if (std::min(common, limit) <= best_length) continue;
    best = &kept;
    best_length = std::min(common, limit);
  }
  if (best != nullptr) sequence.state = store_.fork(best->state, best_length);
  sequence.outcome.cached_tokens = best_length;
  while (std::ssize(kept_) + std::ssize(running_) > capacity_.sequences) drop_oldest_kept();
}

void Engine::drop_oldest_kept() {
  store_.release(kept_.front().state);
  kept_.pop_front();
}

std::vector<Engine::Sequence*> Engine::build_step() {
  std::vector<Work> pending;
  pending.reserve(running_.size());
  for (const Sequence& sequence : running_) {
    const int length = std::ssize(sequence.tokens);
    const int computed = sequence.done ? length : sequence.state.length;
    pending.push_back({length - computed, length - std::max(computed, sequence.first_output)});
  }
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
    // There are pages for a full context in each sequence, running or kept.
    if (!store_.extend(sequence.state, tokens, step_)) fail("the pages of the context ran out");
    step_.tokens.insert(step_.tokens.end(), &sequence.tokens[position], &sequence.tokens[position] + tokens);
    step_.spans.push_back({position, tokens, outputs, sequence.state.pages});
    members.push_back(&sequence);
  }
  return members;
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
  for (Sequence& sequence : finished) {
    sequence.tokens.resize(sequence.state.length);
    if (!sequence.tokens.empty()) kept_.push_back({std::move(sequence.tokens), std::move(sequence.state)});
  }
  for (const Sequence& sequence : finished) {
    if (sequence.request.on_finish) sequence.request.on_finish(sequence.outcome);
  }
}

}  // namespace quern
