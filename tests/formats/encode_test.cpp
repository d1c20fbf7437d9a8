#include "formats/encode.h"

#include <cmath>
#include <random>
#include <vector>

#include "support/testing.h"

namespace quern::test {
namespace {

using enum WeightType;

std::vector<float> round_trip(WeightType type, const std::vector<float>& weights,
                              const std::vector<float>& importance = {}) {
  std::vector<uint8_t> bytes(type_info(type).bytes(std::ssize(weights)));
  encode_weights(type, weights, bytes.data(), {importance, /*wide=*/!importance.empty()});
  std::vector<float> decoded(weights.size());
  decode_weights(type, bytes.data(), decoded);
  return decoded;
}

// Nearly normal, and the same under every standard library.
std::vector<float> bell(int count, float spread) {
  std::mt19937 random(2);
  std::vector<float> weights(count);
  for (float& weight : weights) {
    for (int i = 0; i < 12; ++i) weight += spread * (random() * 0x1p-32F - 0.5F);
  }
  return weights;
}

// The root mean square of the errors over that of the weights.
double relative_error(const std::vector<float>& weights, const std::vector<float>& decoded,
                      const std::vector<float>& importance = {}) {
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    const double cost = importance.empty() ? 1 : importance[i];
    error += cost * std::pow(decoded[i] - weights[i], 2);
    size += cost * std::pow(weights[i], 2);
  }
  return std::sqrt(error / size);
}

struct Searched {
  WeightType type;
  double peer_error;  // of llama.cpp's encoder (build 9222) on bell(8192, 0.02)
};

constexpr Searched kSearched[] = {{kQ4_0, 0.08508}, {kQ4_1, 0.07757},   {kQ5_0, 0.04251},  {kQ5_1, 0.03758},
                                  {kQ2_K, 0.2948},  {kQ3_K, 0.1501},    {kQ4_K, 0.07095},  {kQ5_K, 0.0359},
                                  {kQ6_K, 0.01787}, {kIQ4_NL, 0.07595}, {kIQ4_XS, 0.07665}};

class Search : public testing::TestWithParam<Searched> {
 protected:
  WeightType type_ = GetParam().type;
};

INSTANTIATE_TEST_SUITE_P(Types, Search, testing::ValuesIn(kSearched),
                         [](const auto& test) { return std::string(type_info(test.param.type).name); });

TEST_P(Search, IsCloserThanLlamaCpp) {
  const auto weights = bell(8192, 0.02F);
  EXPECT_LT(relative_error(weights, round_trip(type_, weights)), GetParam().peer_error);
}

// At the small end, a block's scale is one of F16's few subnormal values.
TEST_P(Search, WorksAtEveryMagnitude) {
  for (const float spread : {1e-4F, 1e-3F, 1.0F, 1e4F}) {
    const auto weights = bell(2048, spread);
    EXPECT_LT(relative_error(weights, round_trip(type_, weights)), 1.15 * GetParam().peer_error) << spread;
  }
}

TEST_P(Search, FavoursImportantWeights) {
  const auto weights = bell(2048, 0.02F);
  std::vector<float> importance(weights.size(), 1e-3F);
  for (size_t i = 0; i < importance.size(); i += 13) importance[i] = 1;
  EXPECT_LT(relative_error(weights, round_trip(type_, weights, importance), importance),
            0.6 * relative_error(weights, round_trip(type_, weights), importance));
}

TEST_P(Search, KeepsBlocksOfOneSignOneValueOrOneSpike) {
  std::vector<std::vector<float>> blocks;
  for (const float sign : {1.0F, -1.0F}) {
    blocks.emplace_back(256, 0.3F * sign);
    blocks.emplace_back(256, 0.0F)[77] = 5 * sign;
    for (float& weight : blocks.emplace_back(bell(256, 0.1F))) weight += sign;
  }
  std::vector<float> lopsided(256, 1e-9F);
  for (size_t i = 13; i < lopsided.size(); i += 16) lopsided[i] = 1;
  for (const auto& weights : blocks) {
    EXPECT_LT(relative_error(weights, round_trip(type_, weights)), GetParam().peer_error) << weights[77];
    EXPECT_LT(relative_error(weights, round_trip(type_, weights, lopsided), lopsided), GetParam().peer_error);
  }
}

TEST_P(Search, TurnsVanishingBlocksIntoZeros) {
  for (const float weight : {0.0F, 1e-42F, -1e-38F, 1e-20F}) {
    EXPECT_THAT(round_trip(type_, std::vector<float>(256, weight)), testing::Each(0.0F)) << weight;
  }
}

TEST_P(Search, EncodesEachBlockOnItsOwn) {
  const int block = type_info(type_).block_weights;
  const auto weights = bell(11 * block, 1);
  const auto together = round_trip(type_, weights);
  for (int at = 0; at < std::ssize(weights); at += block) {
    EXPECT_THAT(round_trip(type_, {&weights[at], &weights[at] + block}),
                testing::ElementsAreArray(&together[at], block));
  }
}

TEST(Encode, StaysWithinTheStepOfEachType) {
  std::mt19937 random(1);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> weights(256);
  for (float& weight : weights) weight = uniform(random);
  for (const auto& [type, most] : {std::pair{kF32, 0.0F}, {kF16, 0x1p-12F}, {kBF16, 0x1p-9F}, {kQ8_0, 0.6F / 127}}) {
    EXPECT_THAT(round_trip(type, weights), testing::Pointwise(testing::FloatNear(most), weights))
        << type_info(type).name;
  }
}

TEST(Encode, Q4_0KeepsThePeakOfEitherSign) {
  for (const float peak : {2.0F, -2.0F}) {
    std::vector<float> weights(32, 0.25F);
    weights[20] = peak;
    EXPECT_EQ(round_trip(kQ4_0, weights), weights);
  }
}

TEST(Encode, Q8_0RoundsHalvesAwayFromZero) {
  std::vector<float> weights = {
      127, 0.5F, -0.5F, 2.5F, -126.5F, std::nextafter(0.5F, 0.0F), std::nextafter(1.5F, 0.0F)};
  std::vector<float> expected = {127, 1, -1, 3, -127, 0, 1};
  weights.resize(32);
  expected.resize(32);
  EXPECT_EQ(round_trip(kQ8_0, weights), expected);
}

TEST(Encode, Q8_0TurnsVanishingBlocksIntoZeros) {
  for (const float weight : {0.0F, 1e-42F, -1e-38F}) {
    EXPECT_THAT(round_trip(kQ8_0, std::vector<float>(32, weight)), testing::Each(0.0F));
  }
}

TEST(Encode, HoldsItsLargestWeight) {
  for (const WeightType type : kEncodableTypes) {
    for (const float other_sign : {1.0F, -1.0F}) {
      std::vector<float> weights(256, -largest_weight(type));
      for (size_t i = 0; i < weights.size(); i += 2) weights[i] *= other_sign;
      EXPECT_LT(relative_error(weights, round_trip(type, weights)), 0.15) << type_info(type).name;
    }
  }
}

TEST(Encode, NamesATypeThatItCannotWrite) {
  EXPECT_THAT(error_of([] { round_trip(kMXFP4, std::vector<float>(32)); }), HasSubstr("MXFP4"));
}

}  // namespace
}  // namespace quern::test
