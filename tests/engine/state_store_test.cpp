#include "engine/state_store.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>

namespace quern {
namespace {

constexpr MemoryNeed kNeed = {.page = 2000, .window_page = 3000, .slot = 5000};
constexpr Capacity kCapacity = {.pages = 10, .window_pages = 8, .slots = 3, .spare_bytes = 16000};

TEST(StateStore, ForksShareUntilOneWrites) {
  StateStore store({.recurrent = true}, {.pages = 4, .slots = 2}, {});
  Step step;
  SequenceState parent;
  store.extend(parent, kPageTokens + 1, step);
  SequenceState child = store.fork(parent, parent.length);
  EXPECT_EQ(store.in_use(Pool::kPages), 2);
  EXPECT_EQ(store.in_use(Pool::kSlots), 1);

  store.extend(child, 1, step);
  store.extend(parent, 1, step);
  EXPECT_EQ(step.copies.size(), 2U);
  EXPECT_EQ(child.pages[0], parent.pages[0]);
  EXPECT_NE(child.pages[1], parent.pages[1]);
  EXPECT_NE(child.slot, parent.slot);
}

TEST(StateStore, ResumesOnlyWhereEveryLayerCan) {
  const auto resume_point = [](StateKinds kinds, int limit) {
    StateStore store(kinds, {.pages = 8, .window_pages = 8, .slots = 1}, {});
    Step step;
    SequenceState state;
    store.extend(state, 300, step);
    store.slide(state);
    return store.resume_point(state, limit);
  };
  EXPECT_EQ(resume_point({}, 7), 7);
  EXPECT_EQ(resume_point({}, 400), 300);
  EXPECT_EQ(resume_point({.recurrent = true}, 400), 300);
  EXPECT_EQ(resume_point({.recurrent = true}, 299), 0);
  // The next token's window starts at 201, in the page that starts at 192.
  EXPECT_EQ(resume_point({.window = 100}, 291), 291);
  EXPECT_EQ(resume_point({.window = 100}, 290), 0);
  EXPECT_EQ(resume_point({.window = 300}, 7), 7);
}

// Plays a back end that writes a new stamp for each token, and checks that every sequence can read back its own.
class Simulation {
 public:
  explicit Simulation(StateKinds kinds) : kinds_(kinds), store_(kinds, kCapacity, kNeed) {}

  void act() {
    Sequence& sequence = sequences_[below(sequences_.size())];
    const Sequence& other = sequences_[below(sequences_.size())];
    const int action = below(10);
    if (action < 6) return extend(sequence, 1 + below(action < 3 ? 3 : 150));
    if (action == 6 || &sequence == &other) return release(sequence);
    release(sequence);
    const int length = store_.resume_point(other.state, other.state.length - (action == 7 ? below(80) : 0));
    sequence = {store_.fork(other.state, length), {other.stamps.begin(), other.stamps.begin() + length}};
    forks_ += length > 0 ? 1 : 0;
  }

  void check() {
    std::map<Pool, std::set<int32_t>> held;
    for (const auto& [state, stamps] : sequences_) {
      for (const StateBlock state_block : state_blocks_of(state)) held[state_block.pool].insert(state_block.id);
      ASSERT_EQ(state.length, std::ssize(stamps));
      for (int at = 0; at < state.length; ++at) {
        ASSERT_EQ(cell(Pool::kPages, state.pages, at), stamps[at]);
        if (at <= state.length - kinds_.window) continue;
        ASSERT_EQ(cell(Pool::kWindowPages, state.window_pages, at), stamps[at]);
      }
      if (kinds_.recurrent && state.length > 0) {
        ASSERT_EQ(memory_[Pool::kSlots][state.slot][0], stamps.back());
      }
      const auto window_pages = std::ssize(state.window_pages) - std::ranges::count(state.window_pages, kNoBlock);
      ASSERT_LE(window_pages, kinds_.window / kPageTokens + 2);
    }
    for (const Pool pool : kPools) ASSERT_EQ(store_.in_use(pool), std::ssize(held[pool]));
    ASSERT_LE(spare_touched(), kCapacity.spare_bytes);
  }

  // A saved state is restored block for block into what `outline` gives.
  void check_outline() {
    const SequenceState& state = sequences_[0].state;
    if (state.length == 0) return;
    ASSERT_TRUE(std::ranges::equal(state_blocks_of(store_.outline(state.length)), state_blocks_of(state), {},
                                   &StateBlock::pool, &StateBlock::pool));
  }

  void finish() {
    for (Sequence& sequence : sequences_) release(sequence);
    for (const Pool pool : kPools) EXPECT_EQ(store_.in_use(pool), 0);
    EXPECT_GT(spare_touched(), 0);
    EXPECT_TRUE(discards_ > 0 || !kinds_.recurrent);
    EXPECT_GT(forks_, 50);
    EXPECT_GT(refusals_, 0);
  }

 private:
  struct Sequence {
    SequenceState state;
    std::vector<int> stamps;
  };

  int below(size_t limit) { return static_cast<int>(random_() % limit); }

  int64_t spare_touched() {
    int64_t bytes = 0;
    for (const Pool pool : kPools)
      bytes += std::max<int64_t>(0, std::ssize(memory_[pool]) - kCapacity.reserved_state_blocks(pool)) *
               kNeed.state_block(pool);
    return bytes;
  }

  int& cell(Pool pool, const std::vector<int32_t>& pages, int position) {
    return memory_[pool][pages.at(position / kPageTokens)][position % kPageTokens];
  }

  void release(Sequence& sequence) {
    store_.release(sequence.state);
    sequence.stamps.clear();
  }

  void extend(Sequence& sequence, int tokens) {
    Step step;
    SequenceState& state = sequence.state;
    if (store_.shortage(state, tokens)) {
      ++refusals_;
      return;
    }
    store_.extend(state, tokens, step);
    for (const auto [pool, first, end] : store_.trim(step.copies)) {
      for (int32_t id = first; id < end; ++id) discards_ += static_cast<int>(memory_[pool].erase(id));
    }
    for (const Copy& copy : step.copies) memory_[copy.pool][copy.to] = memory_[copy.pool].at(copy.from);
    for (int at = state.length - tokens; at < state.length; ++at) {
      sequence.stamps.push_back(++last_stamp_);
      cell(Pool::kPages, state.pages, at) = last_stamp_;
      if (kinds_.window > 0) cell(Pool::kWindowPages, state.window_pages, at) = last_stamp_;
      if (kinds_.recurrent) memory_[Pool::kSlots][state.slot][0] = last_stamp_;
    }
    store_.slide(state);
  }

  StateKinds kinds_;
  StateStore store_;
  std::array<Sequence, 6> sequences_;
  std::map<Pool, std::map<int32_t, std::array<int, kPageTokens>>> memory_;
  std::mt19937 random_;
  int last_stamp_ = 0;
  int forks_ = 0;
  int refusals_ = 0;
  int discards_ = 0;
};

TEST(StateStore, KeepsEverySequenceWholeAndLeaksNothing) {
  for (const int window : {0, 1, 40, 64, 65, 130}) {
    for (const bool recurrent : {false, true}) {
      SCOPED_TRACE(::testing::Message() << "window " << window << ", recurrent " << recurrent);
      Simulation simulation({window, recurrent});
      for (int round = 0; round < 1000; ++round) {
        simulation.act();
        ASSERT_NO_FATAL_FAILURE(simulation.check());
        ASSERT_NO_FATAL_FAILURE(simulation.check_outline());
      }
      simulation.finish();
    }
  }
}

}  // namespace
}  // namespace quern
