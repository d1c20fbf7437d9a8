#pragma once

#include <array>
#include <optional>
#include <vector>

#include "program/backend.h"

namespace quern {

inline constexpr int32_t kNoPiece = -1;

// What a back end holds for the first `length` tokens of a sequence.
struct SequenceState {
  int length = 0;
  std::vector<int32_t> pages;
  std::vector<int32_t> window_pages;  // kNoPiece for those that the window has left behind
  int32_t slot = kNoPiece;
};

struct Piece {
  Pool pool;
  int32_t id;
};

// All that a state holds. The order depends only on its length and on how far its window has slid.
std::vector<Piece> pieces_of(const SequenceState& state);

// The kinds of state that a model has besides ordinary pages.
struct StateKinds {
  int window = 0;
  bool recurrent = false;

  static StateKinds of(const Program& program) { return {program.window, is_recurrent(program)}; }
  // Whether a sequence can go on from any earlier position.
  bool rewindable() const { return window == 0 && !recurrent; }
};

// Hands out numbered pieces of a back end's memory and counts their users.
class SharedPool {
 public:
  explicit SharedPool(int size) : users_(size) {}

  int in_use() const { return fresh_ - static_cast<int>(returned_.size()); }
  int available() const { return static_cast<int>(users_.size()) - in_use(); }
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

// The books on which sequence holds which pages and slots. It never touches a device: the copies it needs go into a
// Step. A snapshot is just a fork that is not extended.
class StateStore {
 public:
  StateStore(StateKinds kinds, const Capacity& capacity);

  const StateKinds& kinds() const { return kinds_; }
  int in_use(Pool kind) const { return pools_[static_cast<int>(kind)].in_use(); }

  // The longest start of `state`, of at most `limit` tokens, from which every layer can go on. May be 0.
  int resume_point(const SequenceState& state, int limit) const;
  // A second sequence that starts with the first `length` tokens of `state`, which must be a resume point. The two
  // share every piece until one of them writes to it.
  SequenceState fork(const SequenceState& state, int length);
  // Makes room to write `tokens` more. Returns false, and changes nothing, if the pieces do not suffice.
  bool extend(SequenceState& state, int tokens, Step& step);
  // Gives up the window pages that no later token reads. Call it once the step has run.
  void slide(SequenceState& state);
  // Unwritten pieces for a state of `length` tokens whose window has slid; nothing if they do not suffice.
  std::optional<SequenceState> allocate(int length);
  void release(SequenceState& state);

 private:
  SharedPool& pool(Pool kind) { return pools_[static_cast<int>(kind)]; }
  // The first window page that the token at `position` reads.
  int first_window_page(int position) const;
  bool has_room(int pages, int window_pages, int slots);
  void make_private(Pool kind, int32_t& id, Step& step);

  StateKinds kinds_;
  std::array<SharedPool, 3> pools_;
};

}  // namespace quern
