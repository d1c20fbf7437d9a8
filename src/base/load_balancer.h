// Work stealing among threads of unequal speed. This is only the arithmetic, so both the thread pool and simulations
// use it.
//
// Each thread starts with a share of the items, and works forwards through it, so that it reads memory in one stream.
// Then it helps from the back of the others' shares. Claims shrink as a share runs out, so all finish together.
//
//     | thread 0 -->     <-- helpers | thread 1 -->                    <-- helpers | thread 2 --> |
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace quern {

// The threads' relative speeds at one kind of loop, learnt from how many items each ends up doing.
class LoadBalancer {
 public:
  // A new number of threads starts them all equal.
  void set_threads(int threads);
  // The mean is 1.
  float speed(int thread) const { return speeds_[thread]; }

  // Thread t's share ends at ends[t].
  void divide(int64_t items, std::span<int64_t> ends) const;
  void learn(std::span<const int64_t> done);

 private:
  std::vector<float> speeds_;
};

// How many of the `left` items of its own share a thread takes: a third, so that it still finishes them in time if it
// turns out three times slower than was thought.
inline int64_t own_claim(int64_t left) { return (left + 2) / 3; }

// How many items a thread steals, if it is `ratio` times as fast as the share's owner. It steals none if the owner is
// running and would finish them all before the thief finished one.
int64_t helper_claim(int64_t left, float ratio, bool owner_at_work);

}  // namespace quern
