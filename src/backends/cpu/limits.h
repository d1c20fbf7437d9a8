#pragma once

#include <functional>

#include "backends/cpu/kernels.h"
#include "base/thread_pool.h"
#include "program/backend.h"

namespace quern::cpu {

// Calls `work`, which returns how much it did, for about `seconds`. Gives the amount a second of the quickest call.
double best_rate(const std::function<int64_t()>& work, double seconds);

Limits measure_limits(const Kernels& kernels, ThreadPool& pool);

}  // namespace quern::cpu
