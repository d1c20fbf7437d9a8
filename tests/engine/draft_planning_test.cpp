// The parts of speculation that decide how much to draft. Times here are made up.
#include <random>

#include "engine/speculation/drafter_record.h"
#include "engine/speculation/lookup.h"
#include "engine/speculation/planner.h"
#include "support/testing.h"

namespace quern::test {
namespace {

using Tokens = std::vector<Token>;

Tokens guess_after(const Tokens& text, int count) {
  NgramLookup lookup;
  lookup.follow(text);
  return lookup.guess(text, count);
}

TEST(NgramLookup, GoesOnFromTheLatestOfTheLongestMatches) {
  EXPECT_THAT(guess_after({1, 2, 3, 4, 5, 9, 3, 7, 2, 3}, 2), ElementsAre(4, 5));
  EXPECT_THAT(guess_after({3, 4, 3, 5, 6, 3}, 2), ElementsAre(5, 6));
  EXPECT_THAT(guess_after({1, 2, 1}, 5), ElementsAre(2, 1, 2, 1, 2));
  EXPECT_TRUE(guess_after({1, 2, 3}, 4).empty());
  EXPECT_TRUE(guess_after({1}, 4).empty());
}

TEST(NgramLookup, LearnsItsOddsWithoutDrafting) {
  const auto odds_of_a_short_match = [](bool rule_holds) {
    NgramLookup lookup;
    Tokens text = {0};
    // Token 0 always has a new token before it. After it comes token 1, or another new one.
    for (Token fresh = 2; fresh < 80; fresh += 2) {
      lookup.follow(text);
      text.insert(text.end(), {rule_holds ? 1 : fresh, fresh + 1, 0});
    }
    lookup.follow(text);
    return lookup.chances(1).at(0);
  };
  EXPECT_GT(odds_of_a_short_match(true), 0.8);
  EXPECT_LT(odds_of_a_short_match(false), 0.05);
}

DraftOffer steady(double chance, int tokens_per_pass = 0) { return {std::vector(16, chance), tokens_per_pass}; }

int length_among(int sequences, const DraftOffer& offer, const StepCosts& costs = {}) {
  return plan_drafts(std::vector(sequences, offer), sequences, 1000, costs).lengths[0];
}

TEST(Planner, DraftsFollowTheOddsAndTheLoad) {
  EXPECT_EQ(length_among(1, steady(0.05)), 0);
  EXPECT_THAT(length_among(1, steady(0.5)), ::testing::AllOf(::testing::Ge(1), ::testing::Le(3)));
  EXPECT_EQ(length_among(1, steady(0.99)), 16);
  EXPECT_LT(length_among(4, steady(0.8)), length_among(1, steady(0.8)));
  EXPECT_EQ(length_among(32, steady(0.8)), 0);
}

TEST(Planner, TheLikeliestGuessesGetTheBudget) {
  EXPECT_THAT(plan_drafts(std::vector{steady(0.3), steady(0.99)}, 2, 5, {}).lengths, ElementsAre(0, 5));
}

TEST(Planner, ASlowDrafterIsLeftOut) {
  StepCosts costs;
  EXPECT_GT(length_among(1, steady(0.7, 1), costs), 0);
  costs.record_step(1, 1, 1);
  for (int i = 0; i < 20; ++i) costs.record_passes(2, 1.8);
  EXPECT_NEAR(costs.of_pass(), 0.9, 0.05);
  EXPECT_EQ(length_among(1, steady(0.7, 1), costs), 0);
  // A block shares the cost of its pass.
  EXPECT_GT(length_among(1, steady(0.7, 16), costs), 2);
  EXPECT_EQ(length_among(1, steady(0.4, 16), costs), 0);
  EXPECT_GT(length_among(1, steady(0.7), costs), 0);
}

TEST(DrafterRecord, LearnsWhatEachConfidenceIsWorth) {
  DrafterRecord record;
  const Guess sure = {1, 1, 1, 0.95F};
  const Guess unsure = {1, 1, 1, 0.1F};
  EXPECT_NEAR(record.chance(sure), 0.95, 1e-6);
  for (int i = 0; i < 90; ++i) {
    record.record(sure, i % 2);
    record.record(unsure, 1);
  }
  EXPECT_NEAR(record.chance(sure), 0.55, 0.05);
  EXPECT_GT(record.chance(unsure), 0.85);
}

TEST(DrafterRecord, PrefersTheRuleThatIsRightMoreOften) {
  for (const Token truth : {1, 2}) {
    DrafterRecord record;
    for (int i = 0; i < 5; ++i) record.record({.token = 1, .drawn = 1, .likeliest = 2}, truth);
    EXPECT_EQ(record.prefers_drawn(), truth == 1);
  }
}

TEST(StepCosts, AreLearnedDespiteDriftAndInterruptions) {
  for (const double each : {0.03, 0.8}) {
    StepCosts costs;
    std::mt19937 random(1);
    const auto truth = [&](int tokens) { return 1 + each * (tokens - 1); };
    for (int step = 0; step < 600; ++step) {
      const int tokens = 1 << random() % 4;
      costs.record_step(tokens, 1, truth(tokens) * (1 + step / 100.0) * (random() % 20 == 0 ? 5 : 1));
    }
    for (const int tokens : {2, 4, 8}) EXPECT_NEAR(costs.of_step(tokens) / truth(tokens), 1, 0.15) << tokens;
  }
}

}  // namespace
}  // namespace quern::test
