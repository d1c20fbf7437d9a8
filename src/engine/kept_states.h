#pragma once

#include <list>
#include <span>
#include <vector>

#include "engine/state_store.h"

namespace quern {

// Finished sequences and snapshots, kept so that a later prompt need not compute its start again.
class KeptStates {
 public:
  explicit KeptStates(StateStore& store) : store_(store) {}

  int size() const { return static_cast<int>(entries_.size()); }

  // Takes over `state`, which was computed from the start of `tokens`.
  void keep(std::span<const Token> tokens, SequenceState state);
  // A fork at the longest start of `tokens` from which every layer can go on. Its length may be 0.
  SequenceState resume(std::span<const Token> tokens);
  // Gives up the state that is least likely to be wanted. Returns false if none is left.
  bool drop_one();

 private:
  struct Entry {
    std::vector<Token> tokens;
    SequenceState state;
  };

  StateStore& store_;
  std::list<Entry> entries_;  // the first is the next to go
};

}  // namespace quern
