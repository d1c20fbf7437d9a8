// Times work on the steady clock.
#pragma once

#include <algorithm>
#include <chrono>

namespace quern {

class Stopwatch {
 public:
  // Since it was made. Never zero, so that an amount can be divided by it.
  double seconds() const { return std::max(std::chrono::duration<double>(Clock::now() - start_).count(), 1e-7); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

template <class Work>
double seconds_of(const Work& work) {
  const Stopwatch stopwatch;
  work();
  return stopwatch.seconds();
}

}  // namespace quern
