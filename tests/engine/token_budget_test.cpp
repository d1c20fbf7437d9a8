#include "engine/token_budget.h"

#include <gtest/gtest.h>

namespace quern {
namespace {

using Works = std::vector<Work>;

TEST(TokenBudget, GrantsAllThatFits) {
  const Works pending = {{10, 1}, {1, 1}, {0, 0}, {5, 0}};
  EXPECT_EQ(divide_budget(pending, {16, 2}), pending);
}

TEST(TokenBudget, ServesSingleTokensBeforeOlderPrompts) {
  EXPECT_EQ(divide_budget(Works{{100, 1}, {1, 1}, {50, 1}, {1, 1}}, {8, 4}), (Works{{6, 0}, {1, 1}, {0, 0}, {1, 1}}));
}

TEST(TokenBudget, GivesWhatOnePromptLeavesToTheNext) {
  EXPECT_EQ(divide_budget(Works{{5, 1}, {50, 1}}, {8, 2}), (Works{{5, 1}, {3, 0}}));
}

TEST(TokenBudget, StopsAPromptWhereTheRowsOfLogitsRunOut) {
  EXPECT_EQ(divide_budget(Works{{20, 15}, {4, 1}}, {100, 3}), (Works{{8, 3}, {3, 0}}));
}

TEST(TokenBudget, LetsTheOldestGoFirstWhenTokensAreShort) {
  EXPECT_EQ(divide_budget(Works{{1, 1}, {1, 1}, {1, 1}}, {2, 3}), (Works{{1, 1}, {1, 1}, {0, 0}}));
}

TEST(PrefillBudget, FillsATenthOfASecondOrEightDecodeSteps) {
  const auto tokens_after = [](double decode_seconds, double token_seconds) {
    PrefillBudget budget;
    budget.record_step(4, 0, decode_seconds);
    EXPECT_EQ(budget.tokens(), PrefillBudget::kDefaultTokens);
    budget.record_step(4, 124, 128 * token_seconds);
    return budget.tokens();
  };
  EXPECT_EQ(tokens_after(0.002, 1.0 / 16384), 1638);
  EXPECT_EQ(tokens_after(0.125, 1.0 / 64), 64);
  EXPECT_EQ(tokens_after(0.125, 1), 32);
}

TEST(PrefillBudget, OneInterruptedStepChangesLittle) {
  PrefillBudget budget;
  budget.record_step(1, 127, 0.0125);
  budget.record_step(1, 127, 60);
  EXPECT_GT(budget.tokens(), 800);
}

}  // namespace
}  // namespace quern
