// The samplers against slow versions that follow their definitions word for word.
#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include "engine/sampler.h"
#include "support/testing.h"

namespace quern::test {
namespace {

using Stage = SamplerStage;
constexpr int kVocabulary = 24;

struct Entry {
  Token token;
  double logit;
  double probability = 0;
};
using Entries = std::vector<Entry>;

// Also sorts. Returns the entropy.
double normalize(Entries& entries) {
  std::ranges::sort(entries, std::greater(), &Entry::logit);
  double total = 0;
  for (Entry& entry : entries) total += entry.probability = std::exp(entry.logit - entries[0].logit);
  double entropy = 0;
  for (Entry& entry : entries) {
    entry.probability /= total;
    if (entry.probability > 0) entropy -= entry.probability * std::log(entry.probability);
  }
  return entropy;
}

void keep_mass(Entries& entries, double mass, size_t min_keep) {
  size_t kept = 0;
  for (double sum = 0; kept < entries.size() && (sum < mass || kept < min_keep);) sum += entries[kept++].probability;
  entries.resize(kept);
}

// Token 0 is a breaker.
void apply_dry(const SamplingOptions& options, std::span<const Token> history, Entry& entry) {
  if (options.dry_window >= 0) history = history.last(std::min<size_t>(history.size(), options.dry_window));
  const int size = std::ssize(history);
  int longest = -1;
  for (int at = 1; at < size; ++at) {
    int length = 0;
    while (length < at && history[at - 1 - length] == history[size - 1 - length] && history[size - 1 - length] != 0)
      ++length;
    if (history[at] == entry.token) longest = std::max(longest, length);
  }
  if (entry.token != 0 && longest >= options.dry_allowed_length)
    entry.logit -= options.dry_multiplier * std::pow(options.dry_base, longest - options.dry_allowed_length);
}

void apply_stage(Stage stage, const SamplingOptions& options, std::span<const Token> history, Entries& entries) {
  const double entropy = normalize(entries);
  const Entry best = entries[0];
  const size_t count = entries.size();
  const size_t min_keep = std::max(options.min_keep, 1);
  if (count == 1) return;
  if (stage == Stage::kPenalties) {
    for (Entry& entry : entries) entry.logit -= options.frequency_penalty * std::ranges::count(history, entry.token);
  } else if (stage == Stage::kDry) {
    for (Entry& entry : entries) apply_dry(options, history, entry);
  } else if (stage == Stage::kTopNSigma) {
    double mean = 0;
    double variance = 0;
    for (const Entry& entry : entries) mean += entry.logit / count;
    for (const Entry& entry : entries) variance += std::pow(entry.logit - mean, 2) / count;
    std::erase_if(entries,
                  [&](Entry each) { return each.logit < best.logit - options.top_n_sigma * std::sqrt(variance); });
  } else if (stage == Stage::kTopK) {
    entries.resize(std::min<size_t>(count, options.top_k));
  } else if (stage == Stage::kTypical) {
    std::ranges::sort(entries, {}, [entropy](Entry each) { return std::abs(-std::log(each.probability) - entropy); });
    keep_mass(entries, options.typical_p, min_keep);
  } else if (stage == Stage::kTopP) {
    keep_mass(entries, options.top_p, min_keep);
  } else if (stage == Stage::kMinP) {
    while (entries.size() > min_keep && entries.back().probability < options.min_p * best.probability)
      entries.pop_back();
  } else if (stage == Stage::kXtc) {
    const size_t above =
        std::ranges::count_if(entries, [&](Entry each) { return each.probability >= options.xtc_threshold; });
    if (above > 1 && count - above + 1 >= min_keep) entries.erase(entries.begin(), entries.begin() + above - 1);
  } else {
    const double share = std::pow(entropy / std::log(count), options.dynatemp_exponent);
    for (Entry& entry : entries) entry.logit /= options.temperature + options.dynatemp_range * (2 * share - 1);
  }
}

std::vector<float> random_logits(std::mt19937& random, int count = kVocabulary, float spread = 6) {
  std::vector<float> logits(count);
  for (float& logit : logits) logit = random() % 1000003 * spread / 1000003;
  return logits;
}

SamplingOptions unfiltered() { return {.top_k = 0, .top_p = 1, .min_p = 0, .temperature = 1}; }

TEST(SamplerChain, AnyOrderGivesTheDistributionOfTheDefinitions) {
  const TokenTexts texts = {[](Token token, bool) { return std::string_view(token == 0 ? "\n" : "a"); }};
  std::mt19937 random(1);
  const auto between = [&](float low, float high) { return low + (high - low) * (random() % 9973) / 9973; };
  for (int trial = 0; trial < 1000; ++trial) {
    SamplingOptions options = {.frequency_penalty = between(0, 0.3F),
                               .top_k = static_cast<int>(2 + random() % 30),
                               .top_p = between(0.6F, 0.99F),
                               .min_p = between(0.001F, 0.2F),
                               .temperature = between(0.8F, 2),
                               .seed = random(),
                               .dry_multiplier = between(0.1F, 1),
                               .dry_base = between(1, 1.5F),
                               .dry_allowed_length = static_cast<int>(1 + random() % 3),
                               .dry_window = static_cast<int>(random() % 30) - 1,
                               .top_n_sigma = between(1, 4),
                               .typical_p = between(0.5F, 0.99F),
                               .xtc_probability = 1,
                               .xtc_threshold = between(0.05F, 0.4F),
                               .dynatemp_range = trial % 2 * 0.4F,
                               .dynatemp_exponent = between(0.5F, 2),
                               .min_keep = trial % 4,
                               .texts = &texts};
    if (trial % 3 != 0) std::ranges::shuffle(options.order, random);
    std::erase_if(options.order, [&](Stage) { return random() % 2 == 0; });
    std::vector<Token> history(random() % 30);
    for (Token& token : history) token = random() % 9 == 0 ? 0 : 1 + random() % 2;
    const std::vector<float> logits = random_logits(random);

    Entries expected;
    for (Token token = 0; token < kVocabulary; ++token) expected.push_back({token, logits[token]});
    for (const Stage stage : options.order) apply_stage(stage, options, history, expected);
    normalize(expected);

    Sampler sampler(options, kVocabulary);
    const Token token = sampler.sample(logits, history);
    std::map<Token, double> found;
    for (const Logprob each : sampler.logprobs(kVocabulary).top_k) found[each.token] = std::exp(each.logprob);
    EXPECT_TRUE(found.contains(token)) << trial;
    ASSERT_LE(found.size(), expected.size()) << trial;
    for (const Entry& entry : expected) ASSERT_NEAR(found[entry.token], entry.probability, 1e-4) << trial;
  }
}

TEST(SamplerChain, ExtremeSettingsStillChooseATokenThatIsNotBanned) {
  const std::vector<float> extremes = {-3e38F, -1, 0, 1e-38F, 0.5F, 1, 50, 3e38F};
  std::mt19937 random(2);
  const auto extreme = [&] { return extremes[random() % extremes.size()]; };
  for (int trial = 0; trial < 2000; ++trial) {
    SamplingOptions options = {
        .logit_bias = {{1, -INFINITY}, {2, extreme()}}, .top_k = trial % 3 * 5, .seed = random()};
    for (float* setting : {&options.temperature, &options.frequency_penalty, &options.dry_multiplier, &options.dry_base,
                           &options.top_n_sigma, &options.typical_p, &options.dynatemp_range,
                           &options.dynatemp_exponent, &options.mirostat_tau, &options.mirostat_eta}) {
      if (random() % 2 == 0) *setting = extreme();
    }
    options.mirostat = std::max(0, trial % 5 - 2);
    options.adaptive_target = trial % 7 == 0 ? 0.3F : -1;
    options.order.push_back(Stage::kAdaptiveP);
    std::ranges::shuffle(options.order, random);
    Sampler sampler(options, kVocabulary);
    const std::vector<Token> history(40, 3);
    for (int step = 0; step < 3; ++step) {
      const Token token = sampler.sample(random_logits(random, kVocabulary, trial % 2 == 0 ? 6 : 0), history);
      ASSERT_TRUE(token >= 0 && token < kVocabulary && token != 1) << trial;
      sampler.accept();
    }
  }
}

TEST(SamplerChain, XtcActsWithItsProbability) {
  SamplingOptions options = unfiltered();
  options.xtc_probability = 0.3F;
  int cuts = 0;
  for (options.seed = 0; options.seed < 2000; ++options.seed) {
    Sampler sampler(options, 2);
    sampler.sample(std::vector{1.0F, 0.0F}, {});
    cuts += sampler.likeliest();
  }
  EXPECT_NEAR(cuts, 600, 70);
}

TEST(SamplerChain, MirostatHoldsTheSurpriseAtItsTarget) {
  std::vector<float> zipf(200);
  for (int rank = 0; rank < std::ssize(zipf); ++rank) zipf[rank] = -1.1F * std::log(rank + 1.0F);
  for (const int version : {1, 2}) {
    for (const float tau : {2.0F, 4.0F}) {
      Sampler sampler({.temperature = 1, .mirostat = version, .mirostat_tau = tau}, std::ssize(zipf));
      std::vector<Token> history;
      double bits = 0;
      while (history.size() < 500) {
        history.push_back(sampler.sample(zipf, history));
        bits -= sampler.logprobs(0).chosen.logprob / std::log(2.0);
        sampler.accept();
      }
      EXPECT_NEAR(bits / 500, tau, 0.15) << version;
    }
  }
}

TEST(SamplerChain, AdaptivePHoldsTheProbabilityAtItsTarget) {
  const std::vector<float> logits = {std::log(0.6F), std::log(0.3F), std::log(0.1F)};
  for (const float target : {0.2F, 0.45F}) {
    Sampler sampler({.adaptive_target = target, .order = {Stage::kAdaptiveP}}, 3);
    std::vector<Token> history;
    double sum = 0;
    while (history.size() < 500) {
      history.push_back(sampler.sample(logits, history));
      sum += std::exp(logits[history.back()]);
      sampler.accept();
    }
    EXPECT_NEAR(sum / 500, target, 0.03);
  }
}

TEST(SamplerChain, OnlyAcceptedChoicesCarryOverAndAnotherSamplerCanGoOn) {
  std::mt19937 random(3);
  for (const SamplingOptions& options : {SamplingOptions{.mirostat = 1, .mirostat_tau = 2},
                                         {.mirostat = 2, .mirostat_tau = 2},
                                         {.adaptive_target = 0.2F, .order = {Stage::kAdaptiveP}}}) {
    Sampler steady(options, kVocabulary);
    const auto state = std::make_shared<SamplerState>();
    std::vector<Token> history;
    while (history.size() < 100) {
      const std::vector<float> logits = random_logits(random);
      Sampler resumed(options, kVocabulary, state);
      resumed.sample(random_logits(random), history);
      const Token token = steady.sample(logits, history);
      ASSERT_EQ(resumed.sample(logits, history), token);
      steady.accept();
      resumed.accept();
      history.push_back(token);
    }
  }
}

TEST(SamplerChain, TheInfillStageEndsRatherThanGuesses) {
  const std::vector<std::string_view> pieces = {"", "for", "fore", "if", "x", "y", "z"};
  const TokenTexts texts = {[&](Token token, bool) { return pieces[token]; }, [](Token token) { return token == 0; },
                            0};
  const auto likeliest = [&](std::vector<float> odds) {
    for (float& each : odds) each = std::log(each);
    Sampler sampler({.order = {Stage::kInfill}, .texts = &texts}, 7);
    sampler.sample(odds, {});
    return sampler.likeliest();
  };
  EXPECT_EQ(likeliest({0.001F, 1, 1, 90, 1, 1, 1}), 3);
  EXPECT_EQ(likeliest({10, 1, 1, 90, 1, 1, 1}), 0);
  EXPECT_EQ(likeliest({0.001F, 17, 15, 18, 17, 17, 16}), 1);  // "for" begins "fore", and has the odds of both
}

TEST(SamplerChain, ReadsLlamaCppsNamesAndLetters) {
  const std::vector<Stage> usual = SamplingOptions().order;
  EXPECT_EQ(stages_lettered("edskypmxt"), usual);
  std::vector<std::string> names;
  names.reserve(usual.size());
  for (const Stage stage : usual) names.emplace_back(name_of(stage));
  EXPECT_EQ(stages_named(names), usual);
  EXPECT_EQ(stages_named({"Top-K", "tfs_z", "nucleus", "temp"}), stages_lettered("kfpt"));
  EXPECT_THAT(error_of([] { stages_named({"top_a"}); }), HasSubstr("'top_a' is not one of"));
  EXPECT_THAT(error_of([] { stages_lettered(std::string(33, 'k')); }), HasSubstr("at most 32"));
}

}  // namespace
}  // namespace quern::test
