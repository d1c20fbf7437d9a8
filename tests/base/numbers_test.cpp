#include <gtest/gtest.h>

#include <cmath>
#include <numbers>
#include <random>

#include "base/exact_number.h"
#include "base/half.h"
#include "base/same_math.h"

namespace quern::test {
namespace {

struct HalfFormat {
  float (*widen)(uint16_t);
  uint16_t (*narrow)(float);
  uint16_t infinity;
};
constexpr HalfFormat kHalfFormats[] = {{f16_to_float, float_to_f16, 0x7C00}, {bf16_to_float, float_to_bf16, 0x7F80}};

TEST(ExactNumber, TellsApartIntegersThatRoundToOneDouble) {
  constexpr int64_t kLarge = int64_t{1} << 62;
  EXPECT_TRUE(ExactNumber(kLarge - 1) < 0x1p62 && ExactNumber(kLarge) == 0x1p62 && ExactNumber(kLarge + 1) > 0x1p62);
  EXPECT_TRUE(ExactNumber(UINT64_MAX) < 0x1p64 && ExactNumber(UINT64_MAX) > UINT64_MAX - 1);
  EXPECT_FALSE(ExactNumber(NAN) <= 0 || ExactNumber(NAN) >= 0);
  EXPECT_EQ(ExactNumber(UINT64_MAX).digits(), "18446744073709551615");
  EXPECT_EQ(ExactNumber(INT64_MIN + 1).digits(), "9223372036854775807");
  EXPECT_EQ(ExactNumber(-0.1).digits(), "0.1");
}

TEST(Half, EveryF16HasTheValueThatIeeeDefines) {
  for (int bits = 0; bits < 0x7C00; ++bits) {
    const int exponent = bits >> 10;
    const float value = std::ldexp((bits & 0x3FF) + (exponent > 0 ? 0x400 : 0), std::max(exponent, 1) - 25);
    ASSERT_EQ(f16_to_float(bits), value) << bits;
    ASSERT_EQ(f16_to_float(bits | 0x8000), -value) << bits;
  }
}

TEST(Half, NarrowingRoundsToNearestEven) {
  for (const auto& [widen, narrow, infinity] : kHalfFormats) {
    for (int bits = 0; bits + 1 < infinity; ++bits) {
      const float middle = widen(bits) + (widen(bits + 1) - widen(bits)) / 2;
      ASSERT_EQ(narrow(widen(bits)), bits);
      ASSERT_EQ(narrow(-widen(bits)), bits | 0x8000);
      ASSERT_EQ(narrow(std::nextafter(middle, 0.0F)), bits);
      ASSERT_EQ(narrow(middle), bits + bits % 2);
      ASSERT_EQ(narrow(std::nextafter(middle, INFINITY)), bits + 1);
    }
  }
}

TEST(Half, InfinityAndNanSurvive) {
  for (const auto& [widen, narrow, infinity] : kHalfFormats) {
    EXPECT_EQ(widen(infinity), INFINITY);
    EXPECT_EQ(narrow(INFINITY), infinity);
    EXPECT_EQ(narrow(std::numeric_limits<float>::max()), infinity);
    EXPECT_TRUE(std::isnan(widen(narrow(std::bit_cast<float>(0x7F800001)))));
  }
  EXPECT_EQ(float_to_f16(65519.0F), 0x7BFF);
  EXPECT_EQ(float_to_f16(65520.0F), 0x7C00);
}

TEST(SameMath, AgreesWithTheCLibrary) {
  std::mt19937 random(1);
  std::uniform_real_distribution<double> range(-60, 60);
  for (int i = 0; i < 20000; ++i) {
    const double x = range(random);
    ASSERT_NEAR(same_math::exp(x) / std::exp(x), 1, 1e-13) << x;
    ASSERT_NEAR(same_math::log(std::exp(x)), x, 1e-13) << x;
    const auto [cos, sin] = same_math::cos_sin_turns(x);
    ASSERT_NEAR(cos, std::cos(x * 2 * std::numbers::pi), 1e-12) << x;
    ASSERT_NEAR(sin, std::sin(x * 2 * std::numbers::pi), 1e-12) << x;
  }
}

TEST(SameMath, IsExactAtTheEdges) {
  EXPECT_EQ(same_math::exp(0), 1);
  EXPECT_EQ(same_math::exp(-INFINITY), 0);
  EXPECT_EQ(same_math::exp(1e300), INFINITY);
  EXPECT_TRUE(std::isnan(same_math::exp(NAN)));
  EXPECT_EQ(same_math::log(1), 0);
  EXPECT_EQ(same_math::cos_sin_turns(1e9).cos, 1);
  EXPECT_EQ(same_math::cos_sin_turns(1e9 + 0.25).sin, 1);
}

}  // namespace
}  // namespace quern::test
