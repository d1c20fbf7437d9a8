// The prefix cache under long use, on a back end that computes nothing and so allows a real model's proportions.
#include <set>

#include "engine/harness.h"

namespace quern::test {
namespace {

constexpr int64_t kMebibyte = 1 << 20;
constexpr MemoryNeed kNeed = {.page = kMebibyte, .window_page = 2 * kMebibyte, .slot = 8 * kMebibyte};

// Notes which state blocks take memory, and checks that none is read once it has been discarded.
class Ledger : public Backend {
 public:
  explicit Ledger(bool moves) : moves_(moves) {}

  std::string description() const override { return "ledger"; }
  std::string state_format() const override { return "ledger"; }
  MemoryNeed memory_need(const Program&, const Capacity&) const override { return kNeed; }
  int64_t free_memory() const override { return int64_t{1} << 40; }
  void load(const Program&, const Capacity& capacity) override { capacity_ = capacity; }
  void save(Pool, int32_t, std::span<uint8_t>) const override {}
  void restore(Pool, int32_t, std::span<const uint8_t>) override {}

  bool commits_lazily() const override { return moves_; }
  void discard(Pool pool, int32_t first, int32_t end) override {
    EXPECT_TRUE(moves_);
    for (int32_t id = first; id < end; ++id) bytes_ -= kNeed.state_block(pool) * resident_.erase({pool, id});
  }

  Logits run(const Step& step) override {
    if (std::exchange(breaks, false)) fail("the device broke");
    for (const Copy& copy : step.copies) {
      EXPECT_TRUE(resident_.contains({copy.pool, copy.from}));
      write(copy.pool, copy.to);
    }
    for (const Span& span : step.spans) {
      for (int page = 0; page < std::ssize(span.pages); ++page) {
        EXPECT_TRUE(page * kPageTokens >= span.position || resident_.contains({Pool::kPages, span.pages[page]}));
        write(Pool::kPages, span.pages[page]);
      }
      for (const int32_t page : span.window_pages) write(Pool::kWindowPages, page);
      write(Pool::kSlots, span.slot);
      for (const Snapshot& snapshot : span.snapshots) write(Pool::kSlots, snapshot.slot);
    }
    peak = std::max(peak, bytes_);
    return {row_.data(), 0, row_.size()};
  }

  int64_t peak = 0;
  bool breaks = false;

 private:
  void write(Pool pool, int32_t id) {
    if (id == kNoBlock || !resident_.emplace(pool, id).second) return;
    EXPECT_LT(id, capacity_.max_state_blocks(pool, kNeed.state_block(pool)));
    bytes_ += kNeed.state_block(pool);
  }

  bool moves_;
  Capacity capacity_;
  std::set<std::pair<Pool, int32_t>> resident_;
  int64_t bytes_ = 0;
  std::array<float, kTinyVocabulary> row_ = {};
};

Program program_with(StateKinds kinds) {
  Program program = {.trained_context = 4096, .window = kinds.window};
  if (kinds.recurrent) program.ops.emplace_back(CausalConv1d{});
  program.logits = program.add_value(kTinyVocabulary);
  return program;
}

class Traffic {
 public:
  Traffic(StateKinds kinds, bool moves, int seed)
      : backend(moves),
        program(program_with(kinds)),
        engine(program, backend, {.sequences = 4, .step_outputs = 64, .cache_bytes = 2048 * kMebibyte}),
        random_(seed) {}

  int below(int limit) { return static_cast<int>(random_() % limit); }
  Tokens text(int length) { return random_tokens(length, below(1 << 30)); }

  // Each of these gives the share of what could have been reused that was.
  double chats(int users) {
    std::vector<Tokens> histories(users);
    Hits hits;
    for (int turn = 0; turn < 4; ++turn) {
      for (Tokens& history : histories) {
        const int known = std::ssize(history);
        history = joined(history, text(10 + below(20)));
        ask(history, known, hits);
      }
      engine.run();
    }
    return hits.rate();
  }

  double long_prompts(int documents) {
    std::vector<Tokens> prompts(documents);
    for (Tokens& prompt : prompts) prompt = text(2500 + below(1000));
    Hits hits;
    for (const bool again : {false, true}) {
      for (const Tokens& prompt : prompts) ask(prompt, again ? std::ssize(prompt) : 0, hits);
      engine.run();
    }
    return hits.rate();
  }

  void embeddings(int inputs) {
    for (int i = 0; i < inputs; ++i) {
      const int length = 5 + below(i % 8 == 0 ? 3000 : 60);
      engine.submit({.prompt = text(length),
                     .prompt_outputs = i % 2 == 0 ? 1 : length,
                     .embeddings = true,
                     .on_logits = [](int, std::span<const float>) {}});
    }
    engine.run();
  }

  Ledger backend;
  Program program;
  Engine engine;

 private:
  struct Hits {
    int64_t known = 0;
    int64_t cached = 0;
    double rate() const { return static_cast<double>(cached) / static_cast<double>(known); }
  };

  void ask(const Tokens& prompt, int known, Hits& hits) {
    hits.known += known;
    engine.submit({.prompt = prompt,
                   .max_tokens = 2,
                   .sampling = {.temperature = 0},
                   .on_finish = [&hits, known](const Outcome& outcome) {
                     hits.cached += std::min(outcome.cached_tokens, known);
                   }});
  }

  std::mt19937 random_;
};

// Each flood is more than the cache holds, and fills it with one shape of state. What follows would fit.
TEST(CacheMix, TheHitRateRecoversAfterEachChangeOfTraffic) {
  for (const StateKinds kinds : {StateKinds{}, {.window = 128}, {.recurrent = true}, {128, true}}) {
    for (const int seed : {0, 1, 2, 3}) {
      const bool moves = seed > 0;
      SCOPED_TRACE(::testing::Message() << "window " << kinds.window << ", recurrent " << kinds.recurrent << ", seed "
                                        << seed);
      Traffic traffic(kinds, moves, seed);
      for (int change = 0; change < 9; ++change) {
        const int flood = traffic.below(3);
        if (flood == 0) traffic.chats(kinds.rewindable() ? 1200 : 150);
        if (flood == 1) traffic.long_prompts(50);
        if (flood == 2) traffic.embeddings(400);
        const bool chats = traffic.below(2) == 0;
        const auto settled = [&] { return chats ? traffic.chats(6) : traffic.long_prompts(2); };
        for (int round = 0; round < 2; ++round) settled();
        EXPECT_GT(settled(), chats ? 0.85 : 0.95) << "change " << change << ", flood " << flood << ", chats " << chats;
      }
      EXPECT_LE(traffic.backend.peak, traffic.engine.memory_limit());
      EXPECT_GT(traffic.backend.peak, traffic.engine.memory_limit() / 2);
      traffic.engine.clear_cache();
      EXPECT_EQ(traffic.engine.stats().cached_bytes, 0);
    }
  }
}

TEST(CacheMix, WhatAFailedStepWroteIsNotKept) {
  Traffic traffic({}, true, 0);
  const Tokens prompt = traffic.text(100);
  traffic.engine.submit({.prompt = prompt, .max_tokens = 1});
  traffic.backend.breaks = true;
  EXPECT_EQ(error_of([&] { traffic.engine.run(); }), "the device broke");
  traffic.engine.run();
  EXPECT_EQ(traffic.engine.cache().match({}, prompt).resumable, 0);
}

// A scan of all states for each eviction would make this 2,500 million visits.
TEST(CacheMix, ManySmallStatesAreEvictedInTheOrderOfTheirUse) {
  constexpr int kStates = 50'000;
  StateStore store({}, {.pages = kStates}, kNeed);
  PrefixCache cache(store);
  Step step;
  for (Token first = 0; first < 2 * kStates; ++first) {
    SequenceState state;
    while (const auto pool = store.shortage(state, 2)) ASSERT_TRUE(cache.evict(*pool));
    store.extend(state, 2, step);
    cache.keep({}, Tokens{first, 0}, std::move(state));
  }
  EXPECT_EQ(cache.size(), kStates);
  for (Token first = 0; first < 2 * kStates; ++first)
    ASSERT_EQ(cache.match({}, Tokens{first, 0}).resumable, first < kStates ? 0 : 2);
}

}  // namespace
}  // namespace quern::test
