#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

namespace quern {

// Where a token lies along each of M-RoPE's axes: time, row and column. They are equal in text.
using Coordinates = std::array<int, 3>;

// Consecutive tokens that hold a picture or a part of one, row by row.
struct Tile {
  int position = 0;  // of the first token
  int columns = 0;
  int rows = 0;
  int time = 0;                     // of all its tokens. Their rows and columns count from it too
  const float* features = nullptr;  // `stride` floats for each token; set while a step has any of its tokens
  int stride = 0;

  int tokens() const { return columns * rows; }
  int end() const { return position + tokens(); }
  const float* features_at(int at) const { return features + int64_t{at - position} * stride; }
};

// `tiles` are in order, here and below. Null if none starts at or before the position.
inline const Tile* last_tile(std::span<const Tile> tiles, int position) {
  const auto next = std::ranges::upper_bound(tiles, position, {}, &Tile::position);
  return next == tiles.begin() ? nullptr : &next[-1];
}

// Null for text.
inline const Tile* tile_at(std::span<const Tile> tiles, int position) {
  const Tile* tile = last_tile(tiles, position);
  return tile != nullptr && position < tile->end() ? tile : nullptr;
}

// After a tile, text goes on from its highest coordinate.
inline Coordinates coordinates_of(std::span<const Tile> tiles, int position) {
  const Tile* tile = last_tile(tiles, position);
  if (tile != nullptr && position < tile->end()) {
    const int index = position - tile->position;
    return {tile->time, tile->time + index / tile->columns, tile->time + index % tile->columns};
  }
  if (tile != nullptr) position += tile->time + std::max(tile->columns, tile->rows) - tile->end();
  return {position, position, position};
}

}  // namespace quern
