// Chooses how a matmul of a few tokens reads its weights. CPUs differ: software prefetch gains a tenth on some and
// costs as much on others. So the policies take turns in a model's first steps, and now and then later.
//
// This reads no clock, so simulations can drive it.
#pragma once

#include <array>

#include "backends/cpu/matrix_kernels.h"

namespace quern::cpu {

// The first is where tuning starts.
inline constexpr std::array<ReadPolicy, 5> kReadPolicies = {{{4, 2560}, {4, 0}, {2, 2048}, {1, 0}, {2, 8192, true}}};

// For one shape of matmul.
class ReadTuner {
 public:
  // The policy for the next matmul, which `record` then gets the time of.
  const ReadPolicy& next() const { return kReadPolicies[next_]; }
  void record(double seconds_per_byte);

 private:
  static constexpr int kPolicies = kReadPolicies.size();

  int best_ = 0;
  int next_ = 0;
  int uses_ = 0;  // since `best_` changed
  int trials_ = 0;
  double best_time_ = 0;                      // at its latest use
  std::array<double, kPolicies> leads_ = {};  // each rival's summed gains over the best, never below zero
};

}  // namespace quern::cpu
