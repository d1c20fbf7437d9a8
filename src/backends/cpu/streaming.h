// Measures how near one token's matmuls come to the speed of memory.
#pragma once

#include <functional>
#include <string>

#include "formats/weight_type.h"

namespace quern {

struct StreamingReport {
  WeightType type;
  double bytes_per_second;       // of weights, in the matmul
  double read_bytes_per_second;  // in a plain read: one ascending stream for each thread
  double share;                  // the median of the turns' own ratios
};

// For each weight type, on all cores, with the best ISA up to `cap`. The matmul and the read take turns, on matrices
// that no cache holds.
void measure_streaming(const std::string& cap, const std::function<void(const StreamingReport&)>& report);

}  // namespace quern
