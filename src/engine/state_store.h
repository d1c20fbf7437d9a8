#pragma once

#include <vector>

#include "program/step.h"

namespace quern {

// What a back end holds for the first `length` tokens of a sequence.
struct SequenceState {
  int length = 0;
  std::vector<int32_t> pages;
};

// Hands out numbered pieces of a back end's memory and counts their users.
class SharedPool {
 public:
  explicit SharedPool(int size) : users_(size) {}

  int available() const { return static_cast<int>(users_.size() - fresh_ + returned_.size()); }
  bool is_shared(int32_t id) const { return users_[id] > 1; }

  // Prefers a piece that has been used before, since untouched ones cost no memory.
  int32_t take();
  void share(int32_t id) { ++users_[id]; }
  void release(int32_t id);

 private:
  std::vector<int32_t> users_;
  std::vector<int32_t> returned_;
  int32_t fresh_ = 0;
};

// The books on which sequence holds which pages. It never touches a device: the copies it needs go into a Step.
class StateStore {
 public:
  explicit StateStore(int pages) : pages_(pages) {}

  int free_pages() const { return pages_.available(); }

  // A second sequence that starts with the first `length` tokens of `state`. The two share pages until one writes.
  SequenceState fork(const SequenceState& state, int length);
  // Makes room to write `tokens` more. Returns false, and changes nothing, if the pages do not suffice.
  bool extend(SequenceState& state, int tokens, Step& step);
  void roll_back(SequenceState& state, int length);
  void release(SequenceState& state) { roll_back(state, 0); }

 private:
  SharedPool pages_;
};

}  // namespace quern
