#include "base/turns.h"

#include <gtest/gtest.h>

#include <thread>

namespace quern::test {
namespace {

TEST(Turns, LetsOneUserInAtATime) {
  constexpr int kRounds = 200;
  Turns turns;
  int count = 0;
  std::vector<std::thread> users(4);
  for (std::thread& user : users) {
    user = std::thread([&] {
      Turns::Clock::duration used{};
      for (int round = 0; round < kRounds; ++round) {
        const Turns::Turn turn(&turns, used);
        const int seen = count;
        std::this_thread::yield();
        count = seen + 1;
      }
    });
  }
  for (std::thread& user : users) user.join();
  EXPECT_EQ(count, 4 * kRounds);
}

TEST(Turns, AUserThatWasIdleHasSavedNothingUp) {
  Turns turns;
  Turns::Clock::duration busy = std::chrono::hours(1);
  Turns::Clock::duration idle{};
  for (Turns::Clock::duration* used : {&busy, &idle}) const Turns::Turn turn(&turns, *used);
  EXPECT_GE(idle, std::chrono::hours(1));
}

}  // namespace
}  // namespace quern::test
