#pragma once

#include <cstdint>
#include <vector>

namespace quern {

// Rotary position embedding (RoPE): pairs of a head's features are rotated by an angle proportional to the
// position.
struct Rope {
  enum class Pairing {
    kAdjacent,  // (2j, 2j + 1)
    kNeox,      // (j, j + pairs)
  };

  Pairing pairing = Pairing::kNeox;
  std::vector<double> turns_per_position;  // each pair's frequency, in revolutions
  double magnitude = 1;
  int offset = 0;  // the head's first feature that is rotated
  int lag = 0;     // the angles are those of this many positions earlier, or of position 0

  int pairs() const { return static_cast<int>(turns_per_position.size()); }
  bool operator==(const Rope&) const = default;

  // Writes `pairs()` cosines and as many sines, all times `magnitude`.
  void angles(int64_t position, float* cos, float* sin) const;
};

}  // namespace quern
