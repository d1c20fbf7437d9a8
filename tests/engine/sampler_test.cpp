#include "engine/sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "support/testing.h"

namespace quern::test {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
const std::vector<float> kLogits = {std::log(0.1F), std::log(0.4F), std::log(0.2F), std::log(0.3F)};

SamplingOptions unfiltered() { return {.top_k = 0, .top_p = 1, .min_p = 0, .temperature = 1}; }

// How often each token is drawn, over many seeds, against the odds it should have.
void expect_odds(SamplingOptions options, std::vector<double> odds) {
  constexpr int kDraws = 4000;
  std::vector<int> counts(kLogits.size());
  for (options.seed = 0; options.seed < kDraws; ++options.seed) ++counts.at(Sampler(options, 4).sample(kLogits, {}));
  const double total = std::accumulate(odds.begin(), odds.end(), 0.0);
  for (size_t token = 0; token < odds.size(); ++token) {
    EXPECT_NEAR(static_cast<double>(counts[token]) / kDraws, odds[token] / total, odds[token] > 0 ? 0.025 : 0) << token;
  }
}

Token greedy(SamplingOptions options, const std::vector<float>& logits, const std::vector<Token>& history = {}) {
  options.temperature = 0;
  return Sampler(options, std::ssize(logits)).sample(logits, history);
}

TEST(Sampler, DrawsByTheSoftmax) { expect_odds(unfiltered(), {1, 4, 2, 3}); }

TEST(Sampler, SharpensWithALowTemperature) {
  expect_odds({.top_k = 0, .top_p = 1, .min_p = 0, .temperature = 0.5F}, {1, 16, 4, 9});
}

TEST(Sampler, FiltersByTopKTopPAndMinP) {
  expect_odds({.top_k = 2, .top_p = 1, .min_p = 0, .temperature = 1}, {0, 4, 0, 3});
  expect_odds({.top_k = 0, .top_p = 0.75F, .min_p = 0, .temperature = 1}, {0, 4, 2, 3});
  expect_odds({.top_k = 0, .top_p = 1, .min_p = 0.6F, .temperature = 1}, {0, 4, 0, 3});
}

TEST(Sampler, TakesTopPOfWhatTopKLeftAndBeforeTheTemperature) {
  expect_odds({.top_k = 3, .top_p = 0.75F, .min_p = 0, .temperature = 0.5F}, {0, 16, 0, 9});
}

TEST(Sampler, TakesTheFirstOfTheLikeliestAtTemperatureZero) {
  std::vector<float> logits(1000);
  std::iota(logits.begin(), logits.end(), -2000.0F);
  logits[700] = logits[900] = 1;
  EXPECT_EQ(greedy({}, logits), 700);
}

TEST(Sampler, PenalisesRecentTokens) {
  EXPECT_EQ(greedy({.repeat_penalty = 2}, {3, 2}, {0}), 1);
  EXPECT_EQ(greedy({.repeat_penalty = 2}, {-2, -3}, {0}), 1);
  EXPECT_EQ(greedy({.penalty_window = 1, .repeat_penalty = 2}, {3, 2, 0}, {0, 2}), 0);
  EXPECT_EQ(greedy({.penalty_window = -1, .repeat_penalty = 2}, {3, 2, 0}, {0, 2}), 1);
  EXPECT_EQ(greedy({.frequency_penalty = 0.6F}, {3, 2}, {0}), 0);
  EXPECT_EQ(greedy({.frequency_penalty = 0.6F}, {3, 2}, {0, 0}), 1);
  EXPECT_EQ(greedy({.presence_penalty = 0.6F}, {3, 2}, {0, 0}), 0);
  EXPECT_EQ(greedy({.presence_penalty = 1.1F}, {3, 2}, {0}), 1);
}

TEST(Sampler, BiasesAndBansTokens) {
  EXPECT_EQ(greedy({.logit_bias = {{1, 2}}}, {3, 2}), 1);
  EXPECT_EQ(greedy({.logit_bias = {{0, -kInfinity}}}, {3, 2}), 1);
  EXPECT_THAT(error_of([] { greedy({.logit_bias = {{0, -kInfinity}}}, {3}); }), HasSubstr("ban every token"));
}

TEST(Sampler, DependsOnlyOnTheSeedAndThePosition) {
  Sampler used(unfiltered(), 4);
  std::vector<Token> history;
  for (int position = 0; position < 50; ++position) {
    const Token token = used.sample(kLogits, history);
    EXPECT_EQ(Sampler(unfiltered(), 4).sample(kLogits, history), token);
    history.push_back(token);
  }
  EXPECT_THAT(history, ::testing::IsSupersetOf({0, 1, 2, 3}));
}

TEST(Sampler, NamesAnOptionThatIsOutOfRange) {
  const auto error = [](const SamplingOptions& options) { return error_of([&] { Sampler(options, 4); }); };
  EXPECT_THAT(error({.top_p = 1.5F}), HasSubstr("top-p"));
  EXPECT_THAT(error({.min_p = -1}), HasSubstr("min-p"));
  EXPECT_THAT(error({.temperature = std::nanf("")}), HasSubstr("temperature"));
  EXPECT_THAT(error({.repeat_penalty = 0}), HasSubstr("repeat penalty"));
  EXPECT_THAT(error({.penalty_window = -2}), HasSubstr("penalty window"));
  EXPECT_THAT(error({.logit_bias = {{4, 1}}}), HasSubstr("token 4"));
}

TEST(Sampler, ChoosesTheSameAmongTheLikeliest) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<float> logits(60);
    std::vector<Candidate> sorted(60);
    for (Token token = 0; token < 60; ++token) sorted[token] = {logits[token] = random() % 40 / 8.0F, token};
    std::ranges::sort(sorted, {}, [](Candidate one) { return std::pair(-one.logit, one.token); });
    Sampler sampler({.logit_bias = {{sorted[random() % 5].token, trial % 2 == 0 ? -0.5F : -INFINITY}},
                     .top_k = 1 + trial % 9,
                     .temperature = trial % 3 * 0.7F,
                     .seed = random()},
                    60);
    const std::vector<Token> history(trial);
    ASSERT_GT(sampler.top_k_needed(), 0);
    sorted.resize(sampler.top_k_needed());
    EXPECT_EQ(sampler.sample_among(sorted, history.size()), sampler.sample(logits, history)) << trial;
  }
  EXPECT_EQ(Sampler({.repeat_penalty = 1.1F}, 60).top_k_needed(), 0);
  EXPECT_EQ(Sampler({.logit_bias = {{0, 1}}}, 60).top_k_needed(), 0);
}

}  // namespace
}  // namespace quern::test
