// Finds the scales and codes with the least quantization error for a super-block. It knows no byte layout.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace quern::encode {

// The weights searched at once: one block of a K format, or up to eight blocks of the others.
inline constexpr int kSuperBlock = 256;
inline constexpr int kMaxGroups = 16;

// Group g stands for unit * scales[g] * level + offset_unit * offsets[g].
// In a format whose groups are whole blocks, the units are 1 and the scales and offsets are values of F16.
// In the others, the units are values of F16 and the scales and offsets are whole numbers.
struct Fit {
  float unit = 1;
  float offset_unit = 1;
  std::array<float, kMaxGroups> scales = {};
  std::array<float, kMaxGroups> offsets = {};
  std::array<uint8_t, kSuperBlock> codes = {};  // 0 is the lowest level
};

// Levels on both sides of zero, reaching further below it than above.
struct SignedGrid {
  int group = 32;
  int lowest = 0;       // the level of code 0; the others follow at steps of 1, unless `iq4` is set
  bool iq4 = false;     // the levels are IQ4_NL's
  int scale_range = 0;  // group scales are whole numbers in [-scale_range, scale_range); 0 if they are F16
};

// The scales tried put a group's largest weight between `nearest` and `farthest` times the lowest level.
struct SignedSweep {
  float nearest;
  float farthest;
  int tries;
  bool both_signs = false;  // and as many times the highest level
};

// The levels 0 to `highest`, and an offset for each group.
struct OffsetGrid {
  int group = 32;
  int highest = 0;
  int max_scale = 0;  // group scales and offsets are whole numbers from 0 to this; 0 if they are F16
};

// Each end of the grid is tried at `tries` places, from `outside` steps beyond the group's last weight to `inside`
// steps short of it.
struct OffsetSweep {
  float outside;
  float inside;
  int tries;
};

// `weights` are whole groups, at most kSuperBlock of them. `costs` is null or has a value in (0, 1] for each.
Fit search(const SignedGrid& grid, const SignedSweep& sweep, std::span<const float> weights, const float* costs);
Fit search(const OffsetGrid& grid, const OffsetSweep& sweep, std::span<const float> weights, const float* costs);

}  // namespace quern::encode
