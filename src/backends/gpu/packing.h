// Puts weights in the layouts of layouts.h.
#pragma once

#include <array>

#include "backends/gpu/layouts.h"
#include "formats/parts.h"
#include "formats/tensor.h"

namespace quern::gpu {

// How one weight type lies on a GPU.
struct Packing {
  explicit Packing(WeightType type);

  int64_t band_bytes(int64_t columns) const;
  // Missing rows and columns are zero.
  void pack_band(const Tensor& matrix, int64_t band, uint8_t* out) const;

  LayoutId layout = kHalves;
  decode::Split split = nullptr;  // null for floats
  std::array<int8_t, 16> levels = {};
};

}  // namespace quern::gpu
