// Puts weights in the layouts of layouts.h.
#pragma once

#include <array>

#include "backends/gpu/codebook.h"
#include "backends/gpu/device.h"
#include "formats/parts.h"
#include "formats/tensor.h"

namespace quern::gpu {

// How one weight type lies on a GPU.
struct Packing {
  // Where the matrix instructions flush subnormals, F16 weights get scales that keep them normal.
  Packing(WeightType type, const DeviceInfo& device);

  int64_t band_bytes(int64_t columns) const;
  // Missing rows and columns are zero.
  void pack_band(const Tensor& matrix, int64_t band, uint8_t* out) const;

  LayoutId layout = kF16Weights;
  bool paired = false;            // two rows share each plane
  decode::Split split = nullptr;  // null for floats
  std::array<int8_t, 16> levels = {};
  const Codebook* codebook = nullptr;
  float scale = 1;  // what the unpacked weights must be multiplied by
};

}  // namespace quern::gpu
