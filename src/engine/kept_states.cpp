#include "engine/kept_states.h"

#include <algorithm>
#include <utility>

namespace quern {

void KeptStates::keep(std::span<const Token> tokens, SequenceState state) {
  if (state.length == 0) return;
  tokens = tokens.first(state.length);
  const auto twin =
      std::ranges::find_if(entries_, [&](const Entry& old) { return std::ranges::equal(old.tokens, tokens); });
  if (twin != entries_.end()) {
    store_.release(twin->state);
    entries_.erase(twin);
  }
  entries_.push_back({{tokens.begin(), tokens.end()}, std::move(state)});
}

SequenceState KeptStates::resume(std::span<const Token> tokens) {
  auto best = entries_.end();
  int length = 0;
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    const auto common = static_cast<int>(std::ranges::mismatch(entry->tokens, tokens).in2 - tokens.begin());
    const int point = store_.resume_point(entry->state, common);
    if (point <= length) continue;
    best = entry;
    length = point;
  }
  if (length == 0) return {};

  if (!store_.kinds().rewindable()) {
    entries_.splice(entries_.end(), entries_, best);  // the fork will move on, and cannot come back to this point
  } else if (length == best->state.length) {
    entries_.splice(entries_.begin(), entries_, best);  // the fork will serve wherever this entry does
  }
  return store_.fork(best->state, length);
}

bool KeptStates::drop_one() {
  if (entries_.empty()) return false;
  store_.release(entries_.front().state);
  entries_.pop_front();
  return true;
}

}  // namespace quern
