#include "formats/encode.h"

#include <cmath>
#include <random>
#include <vector>

#include "support/testing.h"

namespace quern::test {
namespace {

std::vector<float> round_trip(WeightType type, const std::vector<float>& weights) {
  std::vector<uint8_t> bytes(type_info(type).bytes(std::ssize(weights)));
  encode_weights(type, weights, bytes.data());
  std::vector<float> decoded(weights.size());
  decode_weights(type, bytes.data(), decoded);
  return decoded;
}

TEST(Encode, StaysWithinTheStepOfEachType) {
  std::mt19937 random(1);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> weights(256);
  for (float& weight : weights) weight = uniform(random);
  // Q4_0 has no level opposite its peak, so there it can miss by a whole step.
  for (const auto& [type, most] : {std::pair{WeightType::kF32, 0.0F},
                                   {WeightType::kF16, 0x1p-12F},
                                   {WeightType::kBF16, 0x1p-9F},
                                   {WeightType::kQ8_0, 0.6F / 127},
                                   {WeightType::kQ4_0, 1.01F / 8}}) {
    EXPECT_THAT(round_trip(type, weights), testing::Pointwise(testing::FloatNear(most), weights))
        << type_info(type).name;
  }
}

TEST(Encode, Q4_0KeepsThePeakOfEitherSign) {
  for (const float peak : {2.0F, -2.0F}) {
    std::vector<float> weights(32, 0.25F);
    weights[20] = peak;
    EXPECT_EQ(round_trip(WeightType::kQ4_0, weights), weights);
  }
}

TEST(Encode, TurnsVanishingBlocksIntoZeros) {
  for (const WeightType type : {WeightType::kQ8_0, WeightType::kQ4_0}) {
    for (const float weight : {0.0F, 1e-42F, -1e-38F}) {
      EXPECT_THAT(round_trip(type, std::vector<float>(32, weight)), testing::Each(0.0F));
    }
  }
}

TEST(Encode, HoldsItsLargestWeight) {
  for (const WeightType type : kEncodableTypes) {
    const std::vector<float> weights(32, -largest_weight(type));
    EXPECT_EQ(round_trip(type, weights), weights) << type_info(type).name;
  }
}

TEST(Encode, NamesATypeThatItCannotWrite) {
  EXPECT_THAT(error_of([] { round_trip(WeightType::kQ4_K, std::vector<float>(256)); }), HasSubstr("Q4_K"));
}

}  // namespace
}  // namespace quern::test
