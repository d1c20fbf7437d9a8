#include "engine/state_store.h"

#include <algorithm>
#include <utility>

#include "base/bits.h"

namespace quern {
namespace {

int pages_for(int tokens) { return static_cast<int>(ceil_div(tokens, kPageTokens)); }

}  // namespace

std::vector<StateBlock> state_blocks_of(const SequenceState& state) {
  std::vector<StateBlock> state_blocks;
  for_each_state_block(state, [&](Pool pool, int32_t id) { state_blocks.push_back({pool, id}); });
  return state_blocks;
}

int32_t SharedPool::take() {
  if (returned_.empty() && !discarded_.empty()) returned_.push_back(discarded_.extract(discarded_.begin()).value());
  if (returned_.empty()) {
    returned_.push_back(std::ssize(users_));
    users_.push_back(0);
  }
  const int32_t id = returned_.back();
  returned_.pop_back();
  users_[id] = 1;
  return id;
}

void SharedPool::release(int32_t id) {
  if (--users_[id] == 0) returned_.push_back(id);
}

std::optional<int32_t> SharedPool::discard_one(std::span<const int32_t> needed) {
  for (size_t at = returned_.size(); at-- > 0;) {
    const int32_t id = returned_[at];
    if (std::ranges::count(needed, id) > 0) continue;
    returned_.erase(returned_.begin() + at);
    discarded_.insert(id);
    return id;
  }
  return std::nullopt;
}

StateStore::StateStore(StateKinds kinds, const Capacity& capacity, const MemoryNeed& need)
    : kinds_(kinds), capacity_(capacity), need_(need) {}

int64_t StateStore::bytes_in_use() const {
  int64_t bytes = 0;
  for (const Pool kind : kPools) bytes += in_use(kind) * state_block_bytes(kind);
  return bytes;
}

int64_t StateStore::spare_for(Pool kind, int state_blocks) const {
  return std::max(0, state_blocks - capacity_.reserved_state_blocks(kind)) *
         Capacity::charged_bytes(state_block_bytes(kind));
}

int64_t StateStore::spare_left() const {
  int64_t left = capacity_.spare_bytes;
  for (const Pool kind : kPools) left -= spare_for(kind, in_use(kind));
  return left;
}

int64_t StateStore::spare_needed(Pool kind, int count) const {
  return spare_for(kind, in_use(kind) + count) - spare_for(kind, in_use(kind));
}

std::vector<BlockRun> StateStore::trim(std::span<const Copy> pending) {
  int64_t excess = -capacity_.spare_bytes;
  for (const Pool kind : kPools) excess += spare_for(kind, pool(kind).resident());
  std::vector<BlockRun> runs;
  if (excess <= 0) return runs;
  for (const Pool kind : kPools) {
    std::vector<int32_t> needed;
    for (const Copy& copy : pending) {
      if (copy.pool == kind) needed.insert(needed.end(), {copy.from, copy.to});
    }
    SharedPool& state_blocks = pool(kind);
    while (excess > 0 && state_blocks.resident() > capacity_.reserved_state_blocks(kind)) {
      const std::optional<int32_t> id = state_blocks.discard_one(needed);
      if (!id) break;
      excess -= Capacity::charged_bytes(state_block_bytes(kind));
      // With its neighbours, so that a page of the system's which lies across two state blocks goes too.
      runs.push_back({kind, *id - (state_blocks.is_discarded(*id - 1) ? 1 : 0),
                      *id + (state_blocks.is_discarded(*id + 1) ? 2 : 1)});
    }
  }
  return runs;
}

int StateStore::first_window_page(int position) const {
  return std::max(0, position - kinds_.window + 1) / kPageTokens;
}

int StateStore::resume_point(const SequenceState& state, int limit) const {
  const int length = std::clamp(limit, 0, state.length);
  if (kinds_.recurrent && length < state.length) return 0;
  // Pages go from the front, so if this point lacks one, every earlier point does too.
  const int first = first_window_page(length);
  if (kinds_.window > 0 && first < pages_for(length) && state.window_pages[first] == kNoBlock) return 0;
  return length;
}

SequenceState StateStore::fork(const SequenceState& state, int length) {
  if (length == 0) return {};
  SequenceState copy = state;
  copy.length = length;
  copy.pages.resize(pages_for(length));
  if (kinds_.window > 0) copy.window_pages.resize(pages_for(length));
  for (const StateBlock state_block : state_blocks_of(copy)) pool(state_block.pool).share(state_block.id);
  slide(copy);
  return copy;
}

SequenceState StateStore::snapshot(const SequenceState& state, int length, int32_t slot) {
  SequenceState copy = fork(state, length);
  if (kinds_.recurrent) pool(Pool::kSlots).release(std::exchange(copy.slot, slot));
  return copy;
}

// Whether the next token goes into a state block of this kind that another state holds too.
bool StateStore::writes_shared(Pool kind, const SequenceState& state) const {
  if (kind == Pool::kSlots) return state.slot != kNoBlock && pool(kind).is_shared(state.slot);
  const std::vector<int32_t>& pages = kind == Pool::kPages ? state.pages : state.window_pages;
  return state.length % kPageTokens != 0 && !pages.empty() && pages.back() != kNoBlock &&
         pool(kind).is_shared(pages.back());
}

std::optional<Pool> StateStore::shortage(const SequenceState& state, int tokens) const {
  const int new_pages = pages_for(state.length + tokens) - pages_for(state.length);
  const std::array<int, 3> added = {new_pages, kinds_.window > 0 ? new_pages : 0,
                                    kinds_.recurrent && state.slot == kNoBlock};
  int64_t left = spare_left();
  for (const Pool kind : kPools) {
    left -= spare_needed(kind, added[static_cast<int>(kind)] + (writes_shared(kind, state) ? 1 : 0));
    if (left < 0) return kind;
  }
  return std::nullopt;
}

std::optional<int32_t> StateStore::take(Pool kind) {
  if (in_use(kind) == max_blocks(kind) || spare_needed(kind, 1) > spare_left()) return std::nullopt;
  return pool(kind).take();
}

void StateStore::make_private(Pool kind, int32_t& id, Step& step) {
  step.copies.push_back({kind, id, pool(kind).take()});
  pool(kind).release(std::exchange(id, step.copies.back().to));
}

void StateStore::extend(SequenceState& state, int tokens, Step& step) {
  if (writes_shared(Pool::kPages, state)) make_private(Pool::kPages, state.pages.back(), step);
  if (writes_shared(Pool::kWindowPages, state)) make_private(Pool::kWindowPages, state.window_pages.back(), step);
  if (writes_shared(Pool::kSlots, state)) make_private(Pool::kSlots, state.slot, step);
  if (kinds_.recurrent && state.slot == kNoBlock) state.slot = pool(Pool::kSlots).take();
  state.length += tokens;
  while (std::ssize(state.pages) < pages_for(state.length)) {
    state.pages.push_back(pool(Pool::kPages).take());
    if (kinds_.window > 0) state.window_pages.push_back(pool(Pool::kWindowPages).take());
  }
}

void StateStore::cut(SequenceState& state, int length) {
  state.length = length;
  for (; std::ssize(state.pages) > pages_for(length); state.pages.pop_back()) {
    pool(Pool::kPages).release(state.pages.back());
    if (kinds_.window == 0) continue;
    pool(Pool::kWindowPages).release(state.window_pages.back());
    state.window_pages.pop_back();
  }
}

void StateStore::slide(SequenceState& state) {
  if (kinds_.window == 0) return;
  for (int page = first_window_page(state.length); page > 0 && state.window_pages[page - 1] != kNoBlock; --page) {
    pool(Pool::kWindowPages).release(std::exchange(state.window_pages[page - 1], kNoBlock));
  }
}

SequenceState StateStore::outline(int length) const {
  SequenceState state = {length, std::vector<int32_t>(pages_for(length)), {}, kinds_.recurrent ? 0 : kNoBlock};
  if (kinds_.window > 0) {
    state.window_pages.resize(first_window_page(length), kNoBlock);
    state.window_pages.resize(pages_for(length), 0);
  }
  return state;
}

void StateStore::release(SequenceState& state) {
  for (const StateBlock state_block : state_blocks_of(std::exchange(state, {}))) release(state_block);
}

}  // namespace quern
