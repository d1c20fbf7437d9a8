#include "backends/cpu/peak_rates.h"

#include <algorithm>
#include <cstring>

#include "base/os/machine.h"
#include "base/os/region.h"
#include "base/stopwatch.h"

namespace quern::cpu {

double best_rate(const std::function<int64_t()>& work, double seconds) {
  double best = 0;
  for (int calls = 0; seconds > 0 || calls < 2; ++calls) {
    const Stopwatch stopwatch;
    const auto amount = static_cast<double>(work());
    const double taken = stopwatch.seconds();
    best = std::max(best, amount / taken);
    seconds -= taken;
  }
  return best;
}

PeakRates measure_peak_rates(const Kernels& kernels, ThreadPool& pool) {
  // Far more than any cache holds.
  constexpr int64_t kPart = 2 << 20;
  const int64_t parts = std::clamp<int64_t>(available_memory() / 2 / kPart, 1, 512);
  const Region memory(parts * kPart, "measuring the bandwidth");
  pool.for_each(parts, [&](int64_t part, int /*thread*/) { std::memset(memory.data() + part * kPart, 1, kPart); });
  const auto read = [&](int streams) {
    return best_rate(
        [&] {
          pool.for_ranges(parts, [&](int64_t first, int64_t end, int /*thread*/) {
            kernels.read_only(memory.data() + first * kPart, (end - first) * kPart, streams);
          });
          return parts * kPart;
        },
        0.12);
  };
  const auto multiply = [&](int64_t (*kernel)(int)) {
    return best_rate(
        [&] {
          const int items = 32 * pool.size();
          std::atomic<int64_t> done = 0;
          pool.for_each(items, [&](int64_t /*item*/, int /*thread*/) { done += kernel(50'000); });
          return done.load();
        },
        0.1);
  };
  return {std::max(read(1), read(kMaxStreams)), multiply(kernels.multiply_bytes_only),
          multiply(kernels.multiply_floats_only)};
}

}  // namespace quern::cpu
