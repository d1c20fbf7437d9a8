#include "base/same_math.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace quern::same_math {

double exp(double x) {
  x = std::clamp(x, -800.0, 800.0);  // zero and infinity begin before these
  const double doublings = std::floor(x / std::numbers::ln2 + 0.5);
  const double rest = x - doublings * std::numbers::ln2;
  double sum = 1;
  for (int term = 13; term > 0; --term) sum = 1 + sum * rest / term;
  return std::ldexp(sum, std::isnan(x) ? 0 : static_cast<int>(doublings));
}

double log(double x) {
  int exponent = 0;
  const double fraction = std::frexp(x, &exponent) * 2;
  // log(f) = 2 (z + z^3/3 + z^5/5 + ...), and z < 1/3 for f in [1, 2).
  const double z = (fraction - 1) / (fraction + 1);
  double sum = 0;
  for (int odd = 33; odd > 0; odd -= 2) sum = 1.0 / odd + sum * z * z;
  return 2 * z * sum + (exponent - 1) * std::numbers::ln2;
}

CosSin cos_sin_turns(double turns) {
  const double within_turn = turns - std::floor(turns);
  const double quarters = std::floor(within_turn * 4 + 0.5);
  const double x = (within_turn - quarters / 4) * 2 * std::numbers::pi;  // at most an eighth of a turn
  double cos = 1;
  double sin = 1;
#pragma GCC unroll 7
  for (int n = 14; n > 0; n -= 2) {
    cos = 1 - cos * (x * x * (1.0 / (n * (n - 1))));
    sin = 1 - sin * (x * x * (1.0 / (n * (n + 1))));
  }
  sin *= x;
  if (quarters == 1) return {-sin, cos};
  if (quarters == 2) return {-cos, -sin};
  if (quarters == 3) return {sin, -cos};
  return {cos, sin};
}

}  // namespace quern::same_math
