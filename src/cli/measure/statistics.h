#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace quern::cli {

class Samples {
 public:
  void add(double value) {
    values_.push_back(value);
    const double from_old_mean = value - mean_;
    mean_ += from_old_mean / count();
    squares_ += from_old_mean * (value - mean_);
  }

  const std::vector<double>& values() const { return values_; }
  double count() const { return static_cast<double>(values_.size()); }
  double mean() const { return mean_; }
  double deviation() const { return count() > 1 ? std::sqrt(squares_ / (count() - 1)) : 0; }
  // The standard error of the mean.
  double error() const { return count() > 1 ? deviation() / std::sqrt(count()) : 0; }

  // Interpolated between the two nearest values. There must be at least one.
  double quantile(double fraction) const {
    std::vector<double> sorted = values_;
    std::ranges::sort(sorted);
    const double place = fraction * (count() - 1);
    return std::lerp(sorted[std::floor(place)], sorted[std::ceil(place)], place - std::floor(place));
  }

 private:
  std::vector<double> values_;
  double mean_ = 0;
  double squares_ = 0;  // of the distances from the mean
};

}  // namespace quern::cli
