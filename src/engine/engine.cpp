#include "engine/engine.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "base/error.h"
#include "engine/cache_file.h"

namespace quern {
namespace {

// While replies are being streamed, a step takes at most this many tokens of prompts. That is still enough to keep the
// multipliers busy, and a fraction of the pause that a full step would cause.
constexpr int kPromptTokensBesideStreams = 128;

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
      need_(backend.memory_need(program, capacity_)),
      store_(StateKinds::of(program), capacity_, need_),
      cache_(store_) {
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
  if (request.embeddings) request.max_tokens = 0;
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
      Sequence& sequence = *members[i];
      const Span& span = step_.spans[i];
      try {
        for (int output = 0; output < span.outputs; ++output)
          deliver(sequence, sequence.state.length - span.outputs + output, logits.row(row + output));
      } catch (const Error& error) {
        if (!sequence.request.on_error) throw;
        sequence.done = true;
        sequence.outcome.finish = Finish::kFailed;
        sequence.request.on_error(error);
      }
      row += span.outputs;
    }
  }
  retire();
  return !running_.empty() || !waiting_.empty();
}

EngineStats Engine::stats() const {
  EngineStats stats = {static_cast<int>(running_.size()), static_cast<int>(waiting_.size()), 0, store_.bytes_in_use()};
  for (const Sequence& sequence : running_) stats.tokens += sequence.state.length;
  return stats;
}

// A step yields either logits or embeddings, so requests for the two take turns.
std::vector<Work> Engine::share_step() {
  const auto wants_other_kind = [&](const Sequence& sequence) {
    return sequence.request.embeddings != step_.embeddings;
  };
  if (std::ranges::any_of(running_, wants_other_kind)) step_.embeddings = !step_.embeddings;

  std::vector<Work> pending;
  pending.reserve(running_.size());
  int streams = 0;
  for (const Sequence& sequence : running_) {
    const int computed = sequence.done || wants_other_kind(sequence) ? sequence.length() : sequence.state.length;
    pending.push_back({sequence.length() - computed, sequence.length() - std::max(computed, sequence.first_output)});
    streams += sequence.outcome.generated_tokens > 0 ? 1 : 0;
  }
  const int tokens =
      streams > 0 ? std::min(capacity_.step_tokens, streams + kPromptTokensBesideStreams) : capacity_.step_tokens;
  return schedule(pending, {tokens, capacity_.step_outputs});
}

std::vector<Engine::Sequence*> Engine::build_step() {
  const std::vector<Work> granted = share_step();
  step_.copies.clear();
  step_.tokens.clear();
  step_.spans.clear();
  std::vector<Sequence*> members;
  auto work = granted.begin();
  // Making room may take sequences off the end of the list.
  for (auto sequence = running_.begin(); sequence != running_.end(); ++sequence) {
    const auto [tokens, outputs] = *work++;
    if (tokens == 0) continue;
    if (!make_room(*sequence, tokens)) break;
    SequenceState& state = sequence->state;
    const int position = state.length;
    store_.extend(state, tokens, step_);
    step_.tokens.insert(step_.tokens.end(), &sequence->tokens[position], &sequence->tokens[position] + tokens);
    step_.spans.push_back({position, tokens, outputs, state.pages, state.window_pages, state.slot});
    members.push_back(&*sequence);
  }
  // Only now, so that no snapshot takes what a sequence needs.
  for (size_t i = 0; i < members.size(); ++i) reserve_snapshots(*members[i], step_.spans[i]);
  return members;
}

// The latest first, since there may not be room for all. One for which there is none is not taken.
void Engine::reserve_snapshots(Sequence& sequence, Span& span) {
  std::vector<int>& due = sequence.snapshots_due;
  const auto end = std::ranges::upper_bound(due, span.position + span.tokens);
  sequence.snapshots.clear();
  for (auto length = end; length != due.begin();) {
    std::optional<int32_t> slot = store_.kinds().recurrent ? store_.take(Pool::kSlots) : kNoPiece;
    while (!slot && cache_.evict(Pool::kSlots)) slot = store_.take(Pool::kSlots);
    if (!slot) break;
    sequence.snapshots.insert(sequence.snapshots.begin(), {*--length - span.position, *slot});
  }
  due.erase(due.begin(), end);
  if (store_.kinds().recurrent) span.snapshots = sequence.snapshots;
}

void Engine::after_step(Sequence& sequence, const Span& span) {
  for (const auto [tokens, slot] : sequence.snapshots)
    cache_.keep(sequence.tokens, store_.snapshot(sequence.state, span.position + tokens, slot));
  store_.slide(sequence.state);
  if (sequence.state.length == sequence.length() && sequence.first_output == sequence.length()) sequence.done = true;
}

void Engine::deliver(Sequence& sequence, int position, std::span<const float> logits) {
  if (sequence.done) return;
  if (!all_finite(logits)) fail_not_finite(program_);
  const Request& request = sequence.request;
  sequence.first_output = position + 1;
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
  for (Sequence& sequence : finished) cache_.keep(sequence.tokens, std::move(sequence.state));
  for (const Sequence& sequence : finished) {
    if (sequence.request.on_finish) sequence.request.on_finish(sequence.outcome);
  }
}

void Engine::save_cache(const std::filesystem::path& path) {
  CacheFile(program_, capacity_, backend_, store_, cache_).save(path);
}

void Engine::load_cache(const std::filesystem::path& path) {
  CacheFile(program_, capacity_, backend_, store_, cache_).load(path);
}

}  // namespace quern
