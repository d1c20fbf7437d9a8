#include "engine/scheduler.h"

#include <gtest/gtest.h>

namespace quern {
namespace {

using Works = std::vector<Work>;

TEST(Scheduler, GrantsAllThatFits) {
  const Works pending = {{10, 1}, {1, 1}, {0, 0}, {5, 0}};
  EXPECT_EQ(schedule(pending, {16, 2}), pending);
}

TEST(Scheduler, ServesSingleTokensBeforeOlderPrompts) {
  EXPECT_EQ(schedule(Works{{100, 1}, {1, 1}, {50, 1}, {1, 1}}, {8, 4}), (Works{{6, 0}, {1, 1}, {0, 0}, {1, 1}}));
}

TEST(Scheduler, GivesWhatOnePromptLeavesToTheNext) {
  EXPECT_EQ(schedule(Works{{5, 1}, {50, 1}}, {8, 2}), (Works{{5, 1}, {3, 0}}));
}

TEST(Scheduler, StopsAPromptWhereTheRowsOfLogitsRunOut) {
  EXPECT_EQ(schedule(Works{{20, 15}, {4, 1}}, {100, 3}), (Works{{8, 3}, {3, 0}}));
}

TEST(Scheduler, LetsTheOldestGoFirstWhenTokensAreShort) {
  EXPECT_EQ(schedule(Works{{1, 1}, {1, 1}, {1, 1}}, {2, 3}), (Works{{1, 1}, {1, 1}, {0, 0}}));
}

}  // namespace
}  // namespace quern
