#include "base/thread_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <latch>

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

TEST(ThreadPool, ALimitCanBeLifted) {
  ThreadPool pool(4);
  pool.limit(1);
  std::atomic<int> visits = 0;
  pool.for_each(100, [&](int64_t, int) { ++visits; });
  EXPECT_EQ(visits, 100);
  pool.limit(4);
  EXPECT_EQ(items_by_thread(pool, 4), std::vector({1, 1, 1, 1}));
}

}  // namespace
}  // namespace quern::test
