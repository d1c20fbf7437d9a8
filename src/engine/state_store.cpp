#include "engine/state_store.h"

#include <algorithm>
#include <utility>

#include "base/bits.h"

namespace quern {
namespace {

int pages_for(int tokens) { return static_cast<int>(ceil_div(tokens, kPageTokens)); }

}  // namespace

std::vector<Piece> pieces_of(const SequenceState& state) {
  std::vector<Piece> pieces;
  const auto add = [&](Pool pool, int32_t id) {
    if (id != kNoPiece) pieces.push_back({pool, id});
  };
  for (const int32_t page : state.pages) add(Pool::kPages, page);
  for (const int32_t page : state.window_pages) add(Pool::kWindowPages, page);
  add(Pool::kSlots, state.slot);
  return pieces;
}

int32_t SharedPool::take() {
  if (returned_.empty()) returned_.push_back(fresh_++);
  const int32_t id = returned_.back();
  returned_.pop_back();
  users_[id] = 1;
  return id;
}

void SharedPool::release(int32_t id) {
  if (--users_[id] == 0) returned_.push_back(id);
}

StateStore::StateStore(StateKinds kinds, const Capacity& capacity)
    : kinds_(kinds),
      pools_{SharedPool(capacity.pages), SharedPool(capacity.window_pages), SharedPool(capacity.slots)} {}

int StateStore::first_window_page(int position) const {
  return std::max(0, position - kinds_.window + 1) / kPageTokens;
}

int StateStore::resume_point(const SequenceState& state, int limit) const {
  const int length = std::clamp(limit, 0, state.length);
  if (kinds_.recurrent && length < state.length) return 0;
  // Pages go from the front, so if this point lacks one, every earlier point does too.
  const int first = first_window_page(length);
  if (kinds_.window > 0 && first < pages_for(length) && state.window_pages[first] == kNoPiece) return 0;
  return length;
}

SequenceState StateStore::fork(const SequenceState& state, int length) {
  if (length == 0) return {};
  SequenceState copy = state;
  copy.length = length;
  copy.pages.resize(pages_for(length));
  if (kinds_.window > 0) copy.window_pages.resize(pages_for(length));
  for (const Piece piece : pieces_of(copy)) pool(piece.pool).share(piece.id);
  slide(copy);
  return copy;
}

bool StateStore::has_room(int pages, int window_pages, int slots) {
  return pages <= pool(Pool::kPages).available() && window_pages <= pool(Pool::kWindowPages).available() &&
         slots <= pool(Pool::kSlots).available();
}

void StateStore::make_private(Pool kind, int32_t& id, Step& step) {
  step.copies.push_back({kind, id, pool(kind).take()});
  pool(kind).release(std::exchange(id, step.copies.back().to));
}

bool StateStore::extend(SequenceState& state, int tokens, Step& step) {
  const bool windowed = kinds_.window > 0;
  const bool within_page = state.length % kPageTokens != 0;
  const bool copies_page = within_page && pool(Pool::kPages).is_shared(state.pages.back());
  const bool copies_window = within_page && windowed && pool(Pool::kWindowPages).is_shared(state.window_pages.back());
  const bool copies_slot = state.slot != kNoPiece && pool(Pool::kSlots).is_shared(state.slot);
  const bool needs_slot = kinds_.recurrent && state.slot == kNoPiece;
  const int new_pages = pages_for(state.length + tokens) - pages_for(state.length);
  if (!has_room(new_pages + copies_page, windowed ? new_pages + copies_window : 0, copies_slot || needs_slot)) {
    return false;
  }

  if (copies_page) make_private(Pool::kPages, state.pages.back(), step);
  if (copies_window) make_private(Pool::kWindowPages, state.window_pages.back(), step);
  if (copies_slot) make_private(Pool::kSlots, state.slot, step);
  if (needs_slot) state.slot = pool(Pool::kSlots).take();
  for (int i = 0; i < new_pages; ++i) {
    state.pages.push_back(pool(Pool::kPages).take());
    if (windowed) state.window_pages.push_back(pool(Pool::kWindowPages).take());
  }
  state.length += tokens;
  return true;
}

void StateStore::slide(SequenceState& state) {
  if (kinds_.window == 0) return;
  for (int page = first_window_page(state.length); page > 0 && state.window_pages[page - 1] != kNoPiece; --page) {
    pool(Pool::kWindowPages).release(std::exchange(state.window_pages[page - 1], kNoPiece));
  }
}

std::optional<SequenceState> StateStore::allocate(int length) {
  const int pages = pages_for(length);
  const int first = first_window_page(length);
  if (!has_room(pages, kinds_.window > 0 ? pages - first : 0, kinds_.recurrent)) return std::nullopt;
  SequenceState state = {length};
  for (int page = 0; page < pages; ++page) {
    state.pages.push_back(pool(Pool::kPages).take());
    if (kinds_.window > 0) state.window_pages.push_back(page < first ? kNoPiece : pool(Pool::kWindowPages).take());
  }
  if (kinds_.recurrent) state.slot = pool(Pool::kSlots).take();
  return state;
}

void StateStore::release(SequenceState& state) {
  for (const Piece piece : pieces_of(std::exchange(state, {}))) pool(piece.pool).release(piece.id);
}

}  // namespace quern
