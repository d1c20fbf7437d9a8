#pragma once

#include <cstdint>
#include <vector>

#include "program/tile.h"

namespace quern {

// Rotary position embedding (RoPE): pairs of a head's features are rotated by an angle proportional to the
// position.
struct Rope {
  enum class Pairing {
    kAdjacent,  // (2j, 2j + 1)
    kNeox,      // (j, j + pairs)
  };

  enum Axis : uint8_t { kTime, kRow, kColumn };  // an index into Coordinates

  Pairing pairing = Pairing::kNeox;
  std::vector<double> turns_per_position;  // each pair's frequency, in revolutions
  double magnitude = 1;
  int offset = 0;          // the head's first feature that is rotated
  int lag = 0;             // the angles are those of this many positions earlier, or of position 0
  std::vector<Axis> axes;  // for M-RoPE, the coordinate that each pair takes in place of the position

  int pairs() const { return static_cast<int>(turns_per_position.size()); }
  bool operator==(const Rope&) const = default;

  // The position by which a pair turns.
  int position_for(int pair, int position, const Coordinates& coordinates) const {
    return std::max((axes.empty() ? position : coordinates[axes[pair]]) - lag, 0);
  }
  // Writes `pairs()` cosines and as many sines, all times `magnitude`.
  void angles(int position, const Coordinates& coordinates, float* cos, float* sin) const;
};

}  // namespace quern
