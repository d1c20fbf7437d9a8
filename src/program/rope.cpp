#include "program/rope.h"

#include <algorithm>

#include "base/same_math.h"

namespace quern {

void Rope::angles(int64_t position, float* cos, float* sin) const {
  position = std::max<int64_t>(position - lag, 0);
  for (int pair = 0; pair < pairs(); ++pair) {
    const auto angle = same_math::cos_sin_turns(static_cast<double>(position) * turns_per_position[pair]);
    cos[pair] = static_cast<float>(angle.cos * magnitude);
    sin[pair] = static_cast<float>(angle.sin * magnitude);
  }
}

}  // namespace quern
