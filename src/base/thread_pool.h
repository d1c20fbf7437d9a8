#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "base/load_balancer.h"
#include "base/os/numa.h"

namespace quern {

// A thread count, with its CPU affinity and spin-wait policy.
struct ThreadConfig {
  int threads = 0;
  std::vector<int> cpus;  // empty for wherever the process may run
  bool strict = false;    // thread i is pinned to cpus[i % cpus.size()]
  int poll = 50;          // 0 sleeps as soon as a loop ends, and 100 stays awake for 4 ms
  // If not empty, the threads are dealt to these in equal runs, and each stays on its node's CPUs.
  std::vector<NumaNode> nodes;

  // Empty if it may run anywhere.
  std::vector<int> cpus_of(int thread) const;
  // Sets `nodes`, if these are several and alike, each gets a thread, and the user has not placed the threads.
  void spread_over(std::vector<NumaNode> machine_nodes);
};

// Runs parallel loops on the calling thread and some workers, as load_balancer.h describes. A loop waits for its items,
// not for every worker, so a descheduled thread delays it only if that thread is in the middle of an item.
class ThreadPool {
 public:
  explicit ThreadPool(int threads) : ThreadPool(std::vector<ThreadConfig>{{threads}}) {}
  // All configs use the same worker threads. The first is active at the start.
  explicit ThreadPool(std::vector<ThreadConfig> configs);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  // The thread count of the largest config.
  int size() const { return size_; }
  // Switches later loops to another config. Workers move to its CPUs; the caller must set its own affinity.
  void use_config(int index);
  const ThreadConfig& config() const { return *config_; }

  // Calls `work(begin, end, thread)` on ranges that cover [0, items). `work` must not throw or start another loop. Pass
  // a `balancer` for a kind of loop in which the threads have other relative speeds than usual.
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
  void join_loop(int thread);
  void worker_loop(int thread);
  void wake_workers();
  void stop();

  std::vector<ThreadConfig> configs_;
  int size_ = 1;
  std::vector<std::thread> workers_;
  LoadBalancer balancer_;
  std::vector<int64_t> counts_;  // for each thread: the ends of the shares, and then the items done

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
  std::atomic<uint32_t> wakeups_ = 0;
};

}  // namespace quern
