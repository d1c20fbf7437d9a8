#include "models/vision/patches.h"

namespace quern {
namespace {

using pictures::kColors;
using pictures::Taps;

// The rows or columns of a square table that each patch along one side takes.
std::vector<Taps> position_taps(const PositionTable& positions, int patches) {
  if (positions.kind == PositionTable::Kind::kResized)
    return pictures::resampling_taps(positions.side, patches, pictures::Filter::kBilinear);
  std::vector<Taps> all(patches);
  for (int patch = 0; patch < patches; ++patch) {
    const double place = static_cast<double>(patch) * (positions.side - 1) / std::max(patches - 1, 1);
    const auto first = static_cast<int>(place);
    all[patch] = {first, {1 - (place - first), place - first}};
  }
  return all;
}

void add_positions(const PositionTable& positions, pictures::Size grid, float* out, int64_t stride) {
  std::vector<float> row(positions.table.columns());
  const auto add = [&](int index, double weight) {
    if (weight == 0) return;
    decode_weights(positions.table.type, positions.table.row(index), row);
    for (size_t i = 0; i < row.size(); ++i) out[i] += static_cast<float>(weight) * row[i];
  };
  const std::vector<Taps> across = position_taps(positions, grid.width);
  const std::vector<Taps> down = position_taps(positions, grid.height);
  for (int y = 0; y < grid.height; ++y) {
    for (int x = 0; x < grid.width; ++x, out += stride) {
      if (positions.kind == PositionTable::Kind::kColumnsAndRows) {
        add(x, 1);
        add(positions.side + y, 1);
        continue;
      }
      for (int from_y = down[y].first; const double weight_y : down[y].weights) {
        for (int from_x = across[x].first; const double weight_x : across[x].weights)
          add(from_y * positions.side + from_x++, weight_y * weight_x);
        ++from_y;
      }
    }
  }
}

}  // namespace

std::vector<float> patch_inputs(const VisionModel& vision, const pictures::Image& tile) {
  const int side = vision.patch_side;
  const pictures::Size grid = {tile.size.width / side, tile.size.height / side};
  const int64_t stride = vision.tower.input->width;
  std::vector<float> inputs(grid.area() * stride);
  for (int color = 0; color < kColors; ++color) {
    std::array<float, 256> values = {};
    for (size_t byte = 0; byte < values.size(); ++byte)
      values[byte] = (static_cast<float>(byte) / 255 - vision.mean[color]) / vision.deviation[color];
    for (int y = 0; y < tile.size.height; ++y) {
      const uint8_t* from = tile.at(0, y) + color;
      for (int patch = 0; patch < grid.width; ++patch) {
        float* to = &inputs[(y / side * grid.width + patch) * stride + (color * side + y % side) * side];
        for (int x = 0; x < side; ++x) to[x] = values[from[(patch * side + x) * kColors]];
      }
    }
  }
  add_positions(vision.positions, grid, &inputs[kColors * side * side], stride);
  return inputs;
}

}  // namespace quern
