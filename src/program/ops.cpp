#include "program/ops.h"

#include <cstdint>

#include "base/same_math.h"

namespace quern {

double PositionScale::at(int position) const {
  const int64_t periods = (int64_t{position} + offset) / period;
  return periods == 0 ? 1 : 1 + growth * same_math::log(1.0 + periods);
}

}  // namespace quern
