// Blocks built by hand. tests/e2e/test_decoders.py compares random ones with another implementation.
#include "formats/decode.h"

#include <algorithm>
#include <cmath>

#include "base/bits.h"
#include "base/half.h"
#include "formats/weight_type.h"
#include "support/testing.h"

namespace quern::test {
namespace {

// A block of zeros with the scale 0.5 at `scale_at`, and some bytes set.
std::vector<float> decoded(WeightType type, int scale_at, std::initializer_list<std::pair<int, uint8_t>> bytes) {
  std::vector<uint8_t> block(type_info(type).block_bytes);
  write_as(&block[scale_at], float_to_f16(0.5F));
  for (const auto& [at, byte] : bytes) block[at] = byte;
  std::vector<float> weights(type_info(type).block_weights);
  decode_weights(type, block.data(), weights);
  return weights;
}

TEST(Decode, AByteHoldsWeightsSixteenApart) {
  const auto weights = decoded(WeightType::kQ4_0, 0, {{2 + 3, 0xF9}});
  EXPECT_EQ(weights[3], 0.5F);
  EXPECT_EQ(weights[19], 3.5F);
  EXPECT_EQ(std::ranges::count(weights, -4.0F), 30);
}

TEST(Decode, FifthBitsComeFromTheirOwnWord) {
  const auto weights = decoded(WeightType::kQ5_0, 0, {{2 + 2, 0x02}, {6 + 1, 0x30}});
  EXPECT_EQ(weights[17], 1.5F);
  EXPECT_EQ(std::ranges::count(weights, -8.0F), 31);
}

TEST(Decode, Q6KScalesAreSigned) {
  const auto weights = decoded(WeightType::kQ6_K, 208, {{192 + 15, 0xFE}});
  EXPECT_EQ(std::count(weights.begin(), weights.begin() + 240, 0.0F), 240);
  EXPECT_EQ(std::count(weights.begin() + 240, weights.end(), 32.0F), 16);
}

TEST(Decode, OneAndTwoBitCodesStartAtTheLowestBit) {
  const auto ones = decoded(WeightType::kQ1_0, 0, {{2 + 1, 0x04}});
  EXPECT_EQ(ones[10], 0.5F);
  EXPECT_EQ(std::ranges::count(ones, -0.5F), 127);
  const auto twos = decoded(WeightType::kQ2_0, 0, {{2 + 1, 0xE4}});
  EXPECT_THAT(std::vector(&twos[3], &twos[9]), ElementsAre(-0.5F, -0.5F, 0, 0.5F, 1, -0.5F));
}

// The buffers have the exact sizes, so AddressSanitizer sees any step outside them.
TEST(Decode, EveryTypeFillsItsBlocksOrIsRefusedByName) {
  for (const TypeInfo& info : all_types()) {
    const std::vector<uint8_t> blocks(3 * info.block_bytes, 0x35);
    std::vector<float> weights(3 * info.block_weights, NAN);
    const std::string error = error_of([&] { decode_weights(info.type, blocks.data(), weights); });
    if (info.decode == nullptr) {
      EXPECT_THAT(error, HasSubstr(std::string(info.name)));
    } else {
      EXPECT_TRUE(std::ranges::all_of(weights, [](float weight) { return std::isfinite(weight); })) << info.name;
    }
  }
}

}  // namespace
}  // namespace quern::test
