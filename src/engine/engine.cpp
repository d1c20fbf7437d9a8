#include "engine/engine.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <optional>
#include <utility>

#include "base/error.h"

namespace quern {
namespace {

// As Span::adapter_scales.
std::vector<float> resolve_scales(std::vector<float> scales, const Program& program) {
  if (scales.empty()) {
    for (const LoadedAdapter& adapter : program.adapters) scales.push_back(adapter.scale);
  }
  if (scales.size() != program.adapters.size())
    fail("{} scales were given for {} LoRA adapters", scales.size(), program.adapters.size());
  for (const float scale : scales) {
    if (!std::isfinite(scale)) fail("a LoRA adapter's scale must be finite, not {}", scale);
  }
  if (std::ranges::all_of(scales, [](float scale) { return scale == 0; })) scales.clear();
  return scales;
}

}  // namespace

void require_logits(const Program& program) {
  if (program.is_encoder())
    fail("this model is an encoder: it can {}, but cannot write or predict text",
         program.pooler.reranks() ? "rerank" : "embed");
}

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Engine::Engine(const Program& program, Backend& backend, const EngineOptions& options)
    : program_(program),
      files_(program),
      backend_(backend),
      capacity_(plan_capacity(program, backend, options)),
      need_(backend.memory_need(program, capacity_)),
      store_(StateKinds::of(program), capacity_, need_),
      cache_(store_),
      cache_file_(program, files_, capacity_, backend, store_, cache_),
      scheduler_(capacity_, store_, cache_, scores_),
      clock_(options.clock),
      draft_budget_(options.speculation.step_tokens(program, options.sequences)) {
  if (store_.kinds().recurrent)
    draft_budget_ = std::min(draft_budget_, capacity_.slots - options.sequences - options.snapshots);
  backend_.load(program_, capacity_);
  speculator_.emplace(program_, backend_, options);
  ThreadConfig samplers = options.sampling_threads;
  samplers.threads = std::min(samplers.threads, options.sequences);
  samplers.poll = 0;  // they sleep between steps, and so take no time from the back end's threads
  if (options.sequences >= kMinParallelRows && samplers.threads > 1) sampling_pool_.emplace(std::vector{samplers});
}

RequestId Engine::submit(Request request) {
  const int64_t length = std::ssize(request.prompt);
  if (length == 0) fail("the prompt is empty");
  if (!request.embeddings) require_logits(program_);
  // With every row wanted, nothing is taken from the prefix cache, and nothing is left there.
  if (program_.is_encoder()) request.prompt_outputs = std::numeric_limits<int>::max();
  request.adapter_scales = resolve_scales(std::move(request.adapter_scales), program_);
  const Owner submitter = std::exchange(request.owner, with_adapters(request.owner, request.adapter_scales));
  if (length > capacity_.context) fail("the prompt has {} tokens, but the context holds {}", length, capacity_.context);
  for (const Token token : request.prompt) {
    if (token < 0 || token >= program_.vocabulary()) {
      fail("the prompt holds token {}, but the model has {} tokens", token, program_.vocabulary());
    }
  }
  Sampler sampler(request.sampling, program_.vocabulary(), request.sampler_state);
  if (request.embeddings) request.max_tokens = 0;
  const bool needs_logits = request.max_tokens != 0 || request.on_logits;
  const int outputs = needs_logits ? std::clamp<int64_t>(request.prompt_outputs, 1, length) : 0;
  const int first_output = request.on_prompt_logprobs ? 0 : length - outputs;
  std::vector<Token> tokens = std::move(request.prompt);
  Sequence sequence = {next_id_, std::move(request), std::move(sampler), std::move(tokens), first_output};
  sequence.submitter = submitter;
  sequence.is_one_span = program_.is_encoder();
  sequence.tiles = place_tiles(sequence.request.tiles, first_output);
  if (!sequence.tiles.empty()) sequence.keys_with_tiles = with_tile_digests(sequence.tokens, sequence.request.tiles);
  sequence.takes_whole_tiles = program_.whole_tile_tokens > 0;
  sequence.drafting = speculator_->start(sequence.request.owner);
  scheduler_.enqueue(std::move(sequence));
  return next_id_++;
}

bool Engine::step() {
  scheduler_.retire();
  scheduler_.admit();
  std::vector<Sequence*> members = build_step();
  const bool idle = members.empty();
  if (!idle) launch(std::move(members));
  if (std::ssize(pending_steps_) >= (idle ? 1 : backend_.depth())) complete_step();
  scheduler_.retire();
  speculator_->raise_failure();
  return !scheduler_.running().empty() || !scheduler_.waiting().empty();
}

void Engine::launch(std::vector<Sequence*> members) {
  const double start = clock_();
  try {
    // Reading a file that has been cut short would raise a signal.
    files_.check_unchanged();
    for (const BlockRun& run : store_.trim(step_.copies)) backend_.discard(run.pool, run.first, run.end);
    backend_.start(step_);
  } catch (...) {
    for (Sequence* member : members) member->invalidate();
    throw;
  }
  for (size_t i = 0; i < members.size(); ++i) after_launch(*members[i], step_.spans[i]);
  pending_steps_.push_back({std::move(members), step_.spans, start});
}

EngineStats Engine::stats() const {
  EngineStats stats = {static_cast<int>(scheduler_.running().size()), static_cast<int>(scheduler_.waiting().size()), 0,
                       store_.bytes_in_use(), tiles_.encoded()};
  for (const Sequence& sequence : scheduler_.running()) stats.tokens += sequence.state.length;
  return stats;
}

std::vector<SequenceStatus> Engine::running() const {
  std::vector<SequenceStatus> list;
  for (const Sequence& sequence : scheduler_.running()) {
    const int cached = sequence.outcome.cached_tokens;
    const int done = std::clamp(sequence.state.length, cached, sequence.prompt_length());
    list.push_back({sequence.id, sequence.submitter, sequence.prompt_length(), cached, done - cached,
                    sequence.outcome.generated_tokens, sequence.request.max_tokens});
  }
  return list;
}

// Gets the features of the tile that the sequence's next `tokens` reach, if any. False if that has ended the sequence.
bool Engine::load_tile(Sequence& sequence, int tokens) {
  const Tile* next = sequence.next_tile();
  if (next == nullptr || next->position >= sequence.state.length + tokens) {
    sequence.features.reset();
    return true;
  }
  if (sequence.tile_cut_at(sequence.state.length) != nullptr) return true;
  const Request& request = sequence.request;
  const size_t index = next - sequence.tiles.data();
  try {
    sequence.features = tiles_.features(sequence.submitter, request.tiles[index], request.reuse_limit > next->position);
  } catch (const Error& error) {
    sequence.end(Finish::kFailed);
    if (!request.on_error) throw;
    request.on_error(error);
    return false;
  }
  sequence.tiles[index].features = sequence.features->data();
  sequence.tiles[index].stride = std::ssize(*sequence.features) / next->tokens();
  return true;
}

std::vector<Sequence*> Engine::build_step() {
  std::list<Sequence>& running = scheduler_.running();
  // A step yields either logits or embeddings, so requests for the two take turns.
  if (std::ranges::any_of(running, [&](const Sequence& each) { return each.request.embeddings != step_.embeddings; }))
    step_.embeddings = !step_.embeddings;
  std::vector<Work> granted = scheduler_.assign_work(step_.embeddings, backend_.depth());
  for (auto work = granted.begin(); Sequence & sequence : running) {
    if (work->tokens > 0 && !load_tile(sequence, work->tokens)) *work = {};
    ++work;
  }
  step_.copies.clear();
  step_.tokens.clear();
  step_.spans.clear();
  std::vector<std::pair<Sequence*, Span>> parts;
  auto work = granted.begin();
  // Preemption takes sequences off the end of the list, so its end is looked up at each turn.
  // NOLINTNEXTLINE(modernize-loop-convert)
  for (auto sequence = running.begin(); sequence != running.end(); ++sequence) {
    const auto [tokens, outputs, indivisible] = *work++;
    if (tokens == 0) continue;
    if (!scheduler_.evict_or_preempt(*sequence, tokens)) break;
    SequenceState& state = sequence->state;
    const int position = state.length;
    store_.extend(state, tokens, step_);
    parts.emplace_back(&*sequence, Span{position,
                                        tokens,
                                        outputs,
                                        state.pages,
                                        state.window_pages,
                                        state.slot,
                                        {},
                                        sequence->request.second_text,
                                        sequence->request.adapter_scales,
                                        sequence->tiles});
  }
  // Neighbours with the same adapters share their matmuls.
  if (!program_.adapters.empty())
    std::ranges::sort(parts, {},
                      [](const auto& part) { return std::tie(part.first->request.adapter_scales, part.first->id); });
  std::vector<Sequence*> members;
  for (const auto& [sequence, span] : parts) {
    const auto first = sequence->tokens.begin() + span.position;
    step_.tokens.insert(step_.tokens.end(), first, first + span.tokens);
    step_.spans.push_back(span);
    members.push_back(sequence);
  }
  // Only now, so that no snapshot takes what a sequence needs.
  for (size_t i = 0; i < members.size(); ++i) reserve_snapshots(*members[i], step_.spans[i]);
  add_drafts(members);
  request_top_k(members);
  return members;
}

void Engine::request_top_k(std::span<Sequence* const> members) {
  step_.top_k = 0;
  step_.whole_rows.clear();
  if (step_.embeddings) return;
  for (int i = 0, row = 0; i < std::ssize(members); ++i) {
    const Request& request = members[i]->request;
    // A mask may forbid all of the top k.
    const bool reads_whole_row =
        request.on_logits || request.on_logprobs || request.mask || request.choose || members[i]->is_scoring();
    const int needed = reads_whole_row ? 0 : members[i]->sampler.top_k_needed();
    for (const int end = row + step_.spans[i].outputs; row < end; ++row) {
      if (needed == 0) step_.whole_rows.push_back(row);
      step_.top_k = std::max(step_.top_k, needed);
    }
  }
}

// kNoBlock for a model that needs none.
std::optional<int32_t> Engine::take_snapshot_slot() {
  std::optional<int32_t> slot = store_.kinds().recurrent ? store_.take(Pool::kSlots) : kNoBlock;
  while (!slot && cache_.evict(Pool::kSlots)) slot = store_.take(Pool::kSlots);
  return slot;
}

// The latest first, since there may not be room for all. One for which there is none is not taken.
void Engine::reserve_snapshots(Sequence& sequence, Span& span) {
  std::vector<int>& due = sequence.snapshots_due;
  const auto end = std::ranges::upper_bound(due, span.position + span.tokens);
  sequence.snapshots.clear();
  for (auto length = end; length != due.begin();) {
    const std::optional<int32_t> slot = take_snapshot_slot();
    if (!slot) break;
    sequence.snapshots.insert(sequence.snapshots.begin(), {*--length - span.position, *slot});
  }
  due.erase(due.begin(), end);
  if (store_.kinds().recurrent) span.snapshots = sequence.snapshots;
}

void Engine::after_launch(Sequence& sequence, const Span& span) {
  ++sequence.pending_steps;
  for (const auto [tokens, slot] : sequence.snapshots)
    cache_.keep(sequence.request.owner, sequence.keys(), store_.snapshot(sequence.state, span.position + tokens, slot));
  // After a draft, the window slides only once it is known where the sequence ends.
  if (sequence.drafting.draft.empty()) store_.slide(sequence.state);
  if (sequence.state.length == sequence.length() && sequence.first_output == sequence.length()) sequence.done = true;
}

}  // namespace quern
