#pragma once

#include <functional>

#include "backends/cpu/kernels.h"
#include "base/thread_pool.h"
#include "program/backend.h"

namespace quern::cpu {

// Calls `work`, which returns how much it did, for about `seconds`. Returns the rate per second of the fastest call.
double best_rate(const std::function<int64_t()>& work, double seconds);

PeakRates measure_peak_rates(const Kernels& kernels, ThreadPool& pool);

}  // namespace quern::cpu
