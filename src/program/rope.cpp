#include "program/rope.h"

#include "base/same_math.h"

namespace quern {

void Rope::angles(int position, const Coordinates& coordinates, float* cos, float* sin) const {
  for (int pair = 0; pair < pairs(); ++pair) {
    const auto angle = same_math::cos_sin_turns(position_for(pair, position, coordinates) * turns_per_position[pair]);
    cos[pair] = static_cast<float>(angle.cos * magnitude);
    sin[pair] = static_cast<float>(angle.sin * magnitude);
  }
}

}  // namespace quern
