#include "engine/state_store.h"

#include "base/bits.h"

namespace quern {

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

SequenceState StateStore::fork(const SequenceState& state, int length) {
  SequenceState copy = state;
  for (const int32_t page : copy.pages) pages_.share(page);
  roll_back(copy, length);
  return copy;
}

bool StateStore::extend(SequenceState& state, int tokens, Step& step) {
  const bool writes_shared_page = state.length % kPageTokens != 0 && pages_.is_shared(state.pages.back());
  const int64_t new_pages = ceil_div(state.length + tokens, kPageTokens) - std::ssize(state.pages);
  if (new_pages + (writes_shared_page ? 1 : 0) > pages_.available()) return false;
  if (writes_shared_page) {
    step.copies.push_back({Pool::kPages, state.pages.back(), pages_.take()});
    pages_.release(state.pages.back());
    state.pages.back() = step.copies.back().to;
  }
  for (int64_t i = 0; i < new_pages; ++i) state.pages.push_back(pages_.take());
  state.length += tokens;
  return true;
}

void StateStore::roll_back(SequenceState& state, int length) {
  for (; std::ssize(state.pages) > ceil_div(length, kPageTokens); state.pages.pop_back()) {
    pages_.release(state.pages.back());
  }
  state.length = length;
}

}  // namespace quern
