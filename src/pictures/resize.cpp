#include "pictures/resize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/same_math.h"

namespace quern::pictures {
namespace {

// Weights are fixed-point numbers with this many bits after the point.
constexpr int kFractionBits = 22;
constexpr int32_t kHalf = 1 << (kFractionBits - 1);

double radius_of(Filter filter) { return filter == Filter::kBilinear ? 1 : filter == Filter::kBicubic ? 2 : 3; }

double sinc(double x) { return x == 0 ? 1 : same_math::cos_sin_turns(x / 2).sin / (std::numbers::pi * x); }

double weight_at(double distance, Filter filter) {
  const double x = std::abs(distance);
  if (x >= radius_of(filter)) return 0;
  if (filter == Filter::kBilinear) return 1 - x;
  if (filter == Filter::kLanczos) return sinc(x) * sinc(x / 3);
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : -0.5 * (((x - 5) * x + 8) * x - 4);  // Catmull-Rom
}

struct FixedTaps {
  int first;
  std::vector<int32_t> weights;
};

std::vector<FixedTaps> fixed_taps(int inputs, int outputs, Filter filter) {
  std::vector<FixedTaps> all;
  for (const auto& [first, weights] : resampling_taps(inputs, outputs, filter)) {
    FixedTaps& taps = all.emplace_back(FixedTaps{first});
    for (const double weight : weights) taps.weights.push_back(std::lround(std::ldexp(weight, kFractionBits)));
  }
  return all;
}

uint8_t to_byte(int32_t sum) { return std::clamp(sum >> kFractionBits, 0, 255); }

Image with_width(const Image& image, int width, Filter filter) {
  const std::vector<FixedTaps> columns = fixed_taps(image.size.width, width, filter);
  Image out({width, image.size.height});
  for (int y = 0; y < image.size.height; ++y) {
    uint8_t* to = out.at(0, y);
    for (const auto& [first, weights] : columns) {
      std::array<int32_t, kColors> sums = {kHalf, kHalf, kHalf};
      for (const uint8_t* from = image.at(first, y); const int32_t weight : weights) {
        for (int32_t& sum : sums) sum += weight * *from++;
      }
      to = std::ranges::transform(sums, to, to_byte).out;
    }
  }
  return out;
}

Image with_height(const Image& image, int height, Filter filter) {
  Image out({image.size.width, height});
  std::vector<int32_t> sums(image.size.width * kColors);
  for (int y = 0; const auto& [first, weights] : fixed_taps(image.size.height, height, filter)) {
    std::ranges::fill(sums, kHalf);
    for (const uint8_t* from = image.at(0, first); const int32_t weight : weights) {
      for (int32_t& sum : sums) sum += weight * *from++;
    }
    std::ranges::transform(sums, out.at(0, y++), to_byte);
  }
  return out;
}

}  // namespace

std::vector<Taps> resampling_taps(int inputs, int outputs, Filter filter) {
  const double step = static_cast<double>(inputs) / outputs;
  const double stretch = std::max(step, 1.0);
  const double reach = radius_of(filter) * stretch;
  std::vector<Taps> all(outputs);
  for (int output = 0; output < outputs; ++output) {
    auto& [first, weights] = all[output];
    const double center = (output + 0.5) * step;
    first = std::max(static_cast<int>(std::floor(center - reach + 0.5)), 0);
    const int end = std::min(static_cast<int>(std::floor(center + reach + 0.5)), inputs);
    for (int input = first; input < end; ++input)
      weights.push_back(weight_at((input + 0.5 - center) / stretch, filter));
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (double& weight : weights) weight /= total;
  }
  return all;
}

Image resize(const Image& image, Size size, Filter filter) {
  if (size.width == image.size.width) return size == image.size ? image : with_height(image, size.height, filter);
  Image wide = with_width(image, size.width, filter);
  if (wide.size == size) return wide;
  return with_height(wide, size.height, filter);
}

}  // namespace quern::pictures
