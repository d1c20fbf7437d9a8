#pragma once

#include <array>
#include <optional>
#include <set>
#include <vector>

#include "program/backend.h"

namespace quern {

inline constexpr int32_t kNoBlock = -1;

// What a back end holds for the first `length` tokens of a sequence.
struct SequenceState {
  int length = 0;
  std::vector<int32_t> pages;
  std::vector<int32_t> window_pages;  // kNoBlock for those that the window has left behind
  int32_t slot = kNoBlock;
};

struct StateBlock {
  Pool pool;
  int32_t id;
};

// Calls `visit(pool, id)` for all that a state holds. The order depends only on its length and on how far its window
// has slid.
template <class State, class Visit>
void for_each_state_block(State& state, const Visit& visit) {
  const auto held = [&](Pool pool, auto& id) {
    if (id != kNoBlock) visit(pool, id);
  };
  for (auto& page : state.pages) held(Pool::kPages, page);
  for (auto& page : state.window_pages) held(Pool::kWindowPages, page);
  held(Pool::kSlots, state.slot);
}
std::vector<StateBlock> state_blocks_of(const SequenceState& state);

// The kinds of state that a model has besides ordinary pages.
struct StateKinds {
  int window = 0;
  bool recurrent = false;

  static StateKinds of(const Program& program) { return {program.window, is_recurrent(program)}; }
  // Whether a sequence can go on from any earlier position.
  bool rewindable() const { return window == 0 && !recurrent; }
};

// Hands out numbered state blocks of a back end's memory and counts their users.
class SharedPool {
 public:
  // State blocks that take memory: those in use, and those that have been and were not discarded.
  int resident() const { return static_cast<int>(users_.size() - discarded_.size()); }
  int in_use() const { return resident() - static_cast<int>(returned_.size()); }
  bool is_shared(int32_t id) const { return users_[id] > 1; }
  bool is_discarded(int32_t id) const { return discarded_.contains(id); }

  // Prefers a state block that is resident, since the others cost no memory.
  int32_t take();
  void share(int32_t id) { ++users_[id]; }
  void release(int32_t id);
  // Marks as discarded a state block that is neither in use nor among `needed`, if there is one.
  std::optional<int32_t> discard_one(std::span<const int32_t> needed);

 private:
  std::vector<int32_t> users_;
  std::vector<int32_t> returned_;
  std::set<int32_t> discarded_;
};

// Consecutive state blocks of one pool.
struct BlockRun {
  Pool pool;
  int32_t first;
  int32_t end;
};

// Tracks which sequence holds which pages and slots. It never touches a device: the copies it needs go into a
// Step. A snapshot is just a fork that is not extended.
//
// Each pool is guaranteed the state blocks that the Capacity counts. Beyond those, the spare bytes go to whichever pool
// asks, for as long as it uses them.
class StateStore {
 public:
  StateStore(StateKinds kinds, const Capacity& capacity, const MemoryNeed& need);

  const StateKinds& kinds() const { return kinds_; }
  int in_use(Pool kind) const { return pools_[static_cast<int>(kind)].in_use(); }
  int64_t state_block_bytes(Pool kind) const { return need_.state_block(kind); }
  int64_t bytes_in_use() const;
  // The most state blocks of a kind that could be in use at once.
  int max_blocks(Pool kind) const { return capacity_.max_state_blocks(kind, state_block_bytes(kind)); }
  bool uses_spare(Pool kind) const { return in_use(kind) > capacity_.reserved_state_blocks(kind); }

  // The longest prefix of `state`, of at most `limit` tokens, from which every layer can go on. May be 0.
  int resume_point(const SequenceState& state, int limit) const;
  // A second sequence that starts with the first `length` tokens of `state`, which must be a resume point. The two
  // share every state block until one of them writes to it.
  SequenceState fork(const SequenceState& state, int length);
  // The same for a point within the step just run, whose recurrent state is in `slot`. The result takes the slot over.
  SequenceState snapshot(const SequenceState& state, int length, int32_t slot);
  // The pool that is too short for writing `tokens` more, if any.
  std::optional<Pool> shortage(const SequenceState& state, int tokens) const;
  // Makes room to write `tokens` more. There must be no shortage.
  void extend(SequenceState& state, int tokens, Step& step);
  // Gives up the pages past the first `length` tokens. The window must not have slid beyond that point, and the slot is
  // the caller's to put right.
  void cut(SequenceState& state, int length);
  // Gives up the window pages that no later token reads. Call it once the step has run.
  void slide(SequenceState& state);
  // The shape of a state of `length` tokens whose window has slid. It holds nothing: its ids are all 0, to be filled
  // in.
  SequenceState outline(int length) const;
  // One unwritten state block, if there is room.
  std::optional<int32_t> take(Pool kind);
  void release(StateBlock state_block) { pool(state_block.pool).release(state_block.id); }
  void release(SequenceState& state);
  // The unused state blocks that the back end must discard, since other pools have taken over their bytes. Those that
  // the `pending` copies name are left for a later call.
  std::vector<BlockRun> trim(std::span<const Copy> pending);

 private:
  SharedPool& pool(Pool kind) { return pools_[static_cast<int>(kind)]; }
  const SharedPool& pool(Pool kind) const { return pools_[static_cast<int>(kind)]; }
  // The first window page that the token at `position` reads.
  int first_window_page(int position) const;
  // The spare bytes that a pool of this many state blocks takes.
  int64_t spare_for(Pool kind, int state_blocks) const;
  // Spare bytes that would be needed for `count` more state blocks.
  int64_t spare_needed(Pool kind, int count) const;
  int64_t spare_left() const;
  bool writes_shared(Pool kind, const SequenceState& state) const;
  void make_private(Pool kind, int32_t& id, Step& step);

  StateKinds kinds_;
  Capacity capacity_;
  MemoryNeed need_;
  std::array<SharedPool, 3> pools_;
};

}  // namespace quern
