#include "base/thread_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <latch>

#include "base/os/machine.h"

namespace quern::test {
namespace {

TEST(ThreadPool, VisitsEachItemOnce) {
  for (const int threads : {0, 1, 2, 3, 16}) {
    ThreadPool pool(threads);
    for (const int items : {0, 1, 2, 3, 17, 1000}) {
      std::vector<std::atomic<int>> visits(items);
      pool.for_each(items, [&](int64_t item, int thread) { visits[item] += thread < pool.size() ? 1 : 2; });
      EXPECT_EQ(std::count(visits.begin(), visits.end(), 1), items) << threads << " threads";
    }
  }
}

TEST(ThreadPool, ALoopSeesAllThatTheOneBeforeWrote) {
  constexpr int kRounds = 3000;
  ThreadPool pool(4);
  std::vector<int> from(37);
  std::vector<int> to(37);
  for (int round = 0; round < kRounds; ++round) {
    pool.for_each(std::ssize(to), [&](int64_t item, int) { to[item] = from[(item + round) % from.size()] + 1; });
    std::swap(from, to);
  }
  EXPECT_EQ(from, std::vector<int>(37, kRounds));
}

// Each item waits for all the others, so the loop ends only if every thread takes one.
std::vector<int> items_by_thread(ThreadPool& pool, int items) {
  std::vector<int> taken(pool.size());
  std::latch together(items);
  pool.for_each(items, [&](int64_t, int thread) {
    ++taken[thread];
    together.arrive_and_wait();
  });
  return taken;
}

TEST(ThreadPool, SleepingWorkersWakeUp) {
  ThreadPool pool(3);
  for (int round = 0; round < 3; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    EXPECT_EQ(items_by_thread(pool, 3), std::vector({1, 1, 1}));
  }
}

TEST(ThreadPool, ThreadConfigsTakeTurns) {
  ThreadPool pool(std::vector<ThreadConfig>{{1}, {.threads = 4, .poll = 0}});
  for (int round = 0; round < 3; ++round) {
    pool.use_config(0);
    std::atomic<int> by_caller = 0;
    pool.for_each(100, [&](int64_t, int thread) { by_caller += thread == 0 ? 1 : 0; });
    EXPECT_EQ(by_caller, 100);
    pool.use_config(1);
    EXPECT_EQ(items_by_thread(pool, 4), std::vector({1, 1, 1, 1}));
  }
}

TEST(ThreadPool, AStrictConfigKeepsEachWorkerOnOneCpu) {
  const std::vector<int> cpus = allowed_cpus();
  ThreadPool pool(std::vector<ThreadConfig>{{.threads = 3, .cpus = cpus, .strict = true}});
  std::vector<std::vector<int>> masks(3);
  std::latch together(3);
  pool.for_each(3, [&](int64_t, int thread) {
    masks[thread] = allowed_cpus();
    together.arrive_and_wait();
  });
  EXPECT_EQ(masks, (std::vector<std::vector<int>>{cpus, {cpus[1 % cpus.size()]}, {cpus[2 % cpus.size()]}}));
}

TEST(ThreadConfig, DealsThreadsToNumaNodesInRuns) {
  const std::vector<NumaNode> nodes = {{0, {0, 2}}, {1, {1, 3}}};
  const auto spread = [](ThreadConfig config, const std::vector<NumaNode>& over) {
    config.spread_over(over);
    return config;
  };
  for (int thread = 0; thread < 4; ++thread) EXPECT_EQ(spread({4}, nodes).cpus_of(thread), nodes[thread / 2].cpus);
  EXPECT_TRUE(spread({4}, {nodes[0]}).nodes.empty());
  EXPECT_TRUE(spread({1}, nodes).nodes.empty());
  EXPECT_TRUE(spread({4, {0, 1}}, nodes).nodes.empty());
  EXPECT_TRUE(spread({3}, {nodes[0], {1, {1}}}).nodes.empty());
}

TEST(ScopedAffinity, IsUndone) {
  const std::vector<int> cpus = allowed_cpus();
  {
    const ScopedAffinity affinity({cpus.back()});
    EXPECT_EQ(current_cpu(), cpus.back());
  }
  EXPECT_EQ(allowed_cpus(), cpus);
}

}  // namespace
}  // namespace quern::test
