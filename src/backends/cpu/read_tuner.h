// Chooses how a matmul of a few tokens reads its weights. CPUs differ: software prefetch gains a tenth on some and
// costs as much on others. So the policies take turns in a model's first steps, and now and then later.
//
// This reads no clock, so simulations can drive it.
#pragma once

#include <array>
#include <map>
#include <tuple>

#include "backends/cpu/matrix_kernels.h"
#include "formats/weight_type.h"

namespace quern::cpu {

// The first is where tuning starts.
inline constexpr std::array<ReadPolicy, 5> kReadPolicies = {{{4, 2560}, {4, 0}, {2, 2048}, {1, 0}, {2, 8192, true}}};

// For one shape of matmul.
class ReadTuner {
 public:
  // The policy for the next matmul, which `record` then gets the time of.
  const ReadPolicy& next() const { return kReadPolicies[next_]; }
  void record(double seconds_per_byte);
  const ReadPolicy& best() const { return kReadPolicies[best_]; }

 private:
  static constexpr int kPolicies = kReadPolicies.size();

  int best_ = 0;
  int next_ = 0;
  int uses_ = 0;  // since `best_` changed
  int trials_ = 0;
  double best_time_ = 0;                      // at its latest use
  std::array<double, kPolicies> leads_ = {};  // each rival's summed gains over the best, never below zero
};

// A tuner for each shape. The output head is used only once a step, so its own trials would take up whole replies. Such
// a shape follows the one that is used most.
class ReadTuners {
 public:
  using Shape = std::tuple<WeightType, int, int>;  // with the rows and the columns
  struct Choice {
    const ReadPolicy& policy;
    ReadTuner* tuner;  // wants the time, unless it is null
  };

  Choice choose(const Shape& shape, int tokens);

 private:
  struct Entry {
    ReadTuner tuner;
    int64_t uses = 0;
  };
  struct Group {
    std::map<Shape, Entry> entries;
    const Entry* most_used = nullptr;
  };

  std::map<int, Group> by_tokens_;
};

}  // namespace quern::cpu
