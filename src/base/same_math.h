// Functions that give the same bits on every machine, which those of the C library do not: they change with its
// version and with the CPU. These use only operations that IEEE 754 defines exactly, and are good to about 1e-14.
#pragma once

namespace quern::same_math {

double exp(double x);
double log(double x);  // x > 0

struct CosSin {
  double cos;
  double sin;
};
// Of an angle in whole turns, which makes the reduction of a large angle exact.
CosSin cos_sin_turns(double turns);

}  // namespace quern::same_math
