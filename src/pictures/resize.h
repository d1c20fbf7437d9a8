#pragma once

#include <vector>

#include "pictures/image.h"

namespace quern::pictures {

enum class Filter { kBilinear, kBicubic, kLanczos };

// The consecutive inputs that make one output. Their weights add up to 1.
struct Taps {
  int first = 0;
  std::vector<double> weights;
};

// For each output along one axis. When shrinking, the filter widens, which prevents aliasing.
std::vector<Taps> resampling_taps(int inputs, int outputs, Filter filter);

// Gives the bytes that Pillow gives, since that is what the models were trained on.
Image resize(const Image& image, Size size, Filter filter);

}  // namespace quern::pictures
