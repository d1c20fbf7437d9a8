#pragma once

#include <cstdint>
#include <vector>

namespace quern::pictures {

struct Size {
  int width = 0;
  int height = 0;

  int64_t area() const { return int64_t{width} * height; }
  bool operator==(const Size&) const = default;
};

inline constexpr int kColors = 3;

// Rows from the top, with a byte each for red, green and blue.
struct Image {
  explicit Image(Size whole = {}) : size(whole), bytes(whole.area() * kColors) {}

  Size size;
  std::vector<uint8_t> bytes;

  uint8_t* at(int x, int y) { return &bytes[(int64_t{y} * size.width + x) * kColors]; }
  const uint8_t* at(int x, int y) const { return &bytes[(int64_t{y} * size.width + x) * kColors]; }
};

}  // namespace quern::pictures
