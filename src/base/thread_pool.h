#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

namespace quern {

// Shares loops among the calling thread and some workers. A loop ends when its items are done, not when every worker
// has turned up, so a thread that has lost its core holds nobody back unless it is in the middle of an item.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int size() const { return size_; }
  // Lets only the first `threads` take part in later loops.
  void limit(int threads);

  // Calls `work(begin, end, thread)` on ranges that cover [0, items). Each thread works forwards through an equal
  // share, so that it reads memory in one stream, and then helps from the back of the others'. Ranges shrink as a share
  // runs out, so threads of unequal speed finish together. `work` must not throw or start another loop.
  template <class Work>
  void for_ranges(int64_t items, const Work& work) {
    if (items == 1 || (items > 0 && size_ == 1)) return work(0, items, 0);
    run(items, &work, [](const void* context, int64_t begin, int64_t end, int thread) {
      (*static_cast<const Work*>(context))(begin, end, thread);
    });
  }

  // Calls `work(item, thread)` for each item in [0, items).
  template <class Work>
  void for_each(int64_t items, const Work& work) {
    for_ranges(items, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t item = begin; item < end; ++item) work(item, thread);
    });
  }

 private:
  using Call = void (*)(const void* context, int64_t begin, int64_t end, int thread);

  void run(int64_t items, const void* context, Call call);
  void take_part(int thread);
  void serve(int thread);
  void wake_workers();
  void stop();

  int size_;
  std::vector<std::thread> workers_;

  // The items of a share that nobody has claimed: the first in the low half, and the end in the high half.
  struct alignas(64) Share {
    std::atomic<uint64_t> unclaimed = 0;
  };
  std::vector<Share> shares_;

  // A thread reads the two plain fields only after it has claimed a range, and until that range is done the loop
  // cannot end, so they need no lock.
  alignas(64) std::atomic<uint64_t> loops_ = 0;
  const void* context_ = nullptr;
  Call call_ = nullptr;
  std::atomic<int> active_;
  std::atomic<bool> stopping_ = false;

  alignas(64) std::atomic<int64_t> unfinished_ = 0;
  alignas(64) std::atomic<int> sleepers_ = 0;
  std::atomic<uint32_t> alarm_ = 0;
};

}  // namespace quern
