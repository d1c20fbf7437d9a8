#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "base/sharing.h"

namespace quern {

// Some threads, where they run, and how they wait.
struct ThreadConfig {
  int threads = 0;
  std::vector<int> cpus;  // empty for wherever the process may run
  bool strict = false;    // thread i stays on the i-th of the CPUs, going round
  int poll = 50;          // 0 sleeps as soon as a loop ends, and 100 stays awake for 4 ms

  // Empty if it may run anywhere.
  std::vector<int> cpus_of(int thread) const;
};

// Shares loops among the calling thread and some workers, as sharing.h describes. A loop ends when its items are done,
// not when every worker has turned up, so a thread that has lost its core holds nobody back unless it is in the middle
// of an item.
class ThreadPool {
 public:
  explicit ThreadPool(int threads) : ThreadPool(std::vector<ThreadConfig>{{threads}}) {}
  // The thread configs share their threads. The first is on duty.
  explicit ThreadPool(std::vector<ThreadConfig> configs);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  // Of the largest thread config.
  int size() const { return size_; }
  // Gives later loops to another thread config. Workers move to its CPUs; thread 0 is the caller's to move.
  void use_config(int index);
  const ThreadConfig& config() const { return *config_; }

  // Calls `work(begin, end, thread)` on ranges that cover [0, items). `work` must not throw or start another loop. A
  // kind of loop at which threads differ in their own way should bring its own `balancer`.
  template <class Work>
  void for_ranges(int64_t items, const Work& work, LoadBalancer* balancer = nullptr) {
    if (items == 1 || (items > 0 && size_ == 1)) return work(0, items, 0);
    run(items, balancer != nullptr ? *balancer : balancer_, &work,
        [](const void* context, int64_t begin, int64_t end, int thread) {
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

  void run(int64_t items, LoadBalancer& balancer, const void* context, Call call);
  int64_t take_from(int owner, int thread);
  void take_part(int thread);
  void serve(int thread);
  void wake_workers();
  void stop();

  std::vector<ThreadConfig> configs_;
  int size_ = 1;
  std::vector<std::thread> workers_;
  LoadBalancer balancer_;
  std::vector<int64_t> counts_;  // one for each thread, on their way to or from a load balancer

  struct alignas(64) Share {
    // The items that nobody has claimed: the first in the low half, and the end in the high half.
    std::atomic<uint64_t> unclaimed = 0;
    std::atomic<uint64_t> start = 0;
    std::atomic<float> speed = 1;
    std::atomic<int64_t> done = 0;  // by this thread, from any share
  };
  std::vector<Share> shares_;

  // A thread reads the two plain fields only after it has claimed a range, and until that range is done the loop
  // cannot end, so they need no lock.
  alignas(64) std::atomic<uint64_t> loops_ = 0;
  const void* context_ = nullptr;
  Call call_ = nullptr;
  std::atomic<const ThreadConfig*> config_;
  std::atomic<bool> stopping_ = false;

  alignas(64) std::atomic<int64_t> unfinished_ = 0;
  alignas(64) std::atomic<int> sleepers_ = 0;
  std::atomic<uint32_t> alarm_ = 0;
};

}  // namespace quern
