#include "base/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace quern {
namespace {

// Waits without a system call at first, since the gap between two loops of a step is a few microseconds. After that it
// yields, so that more threads than cores cost little.
class Backoff {
 public:
  void wait() {
    if (++spins_ < kSpins) {
#if defined(__x86_64__)
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      asm volatile("yield");
#endif
      return;
    }
    if (spins_ == kSpins) yielding_since_ = Clock::now();
    std::this_thread::yield();
  }

  bool tired() const { return spins_ >= kSpins && Clock::now() - yielding_since_ > kPatience; }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr int64_t kSpins = 256;
  // Long enough to stay awake while a token is sampled and printed.
  static constexpr std::chrono::milliseconds kPatience{2};

  int64_t spins_ = 0;
  Clock::time_point yielding_since_;
};

}  // namespace

ThreadPool::ThreadPool(int threads) : size_(std::max(threads, 1)), shares_(size_), active_(size_) {
  try {
    for (int thread = 1; thread < size_; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
  } catch (const std::system_error& error) {
    stop();
    fail("cannot start {} threads, for lack of memory or because of a process limit: {}", size_, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  wake_workers();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::limit(int threads) {
  threads = std::clamp(threads, 1, size_);
  if (active_.exchange(threads) < threads) wake_workers();
}

void ThreadPool::wake_workers() {
  ++alarm_;
  alarm_.notify_all();
}

void ThreadPool::run(int64_t items, const void* context, Call call) {
  if (items <= 0) return;
  context_ = context;
  call_ = call;
  unfinished_.store(items, std::memory_order_relaxed);
  const uint64_t threads = active_.load(std::memory_order_relaxed);
  for (uint64_t i = 0; i < threads; ++i) {
    shares_[i].unclaimed.store(items * i / threads | items * (i + 1) / threads << 32, std::memory_order_release);
  }
  ++loops_;
  if (sleepers_ > 0) wake_workers();
  take_part(0);
  for (Backoff backoff; unfinished_.load(std::memory_order_acquire) > 0;) backoff.wait();
}

void ThreadPool::take_part(int thread) {
  const int threads = active_.load(std::memory_order_relaxed);
  int64_t done = 0;
  for (int turn = 0; turn < threads; ++turn) {
    std::atomic<uint64_t>& unclaimed = shares_[(thread + turn) % threads].unclaimed;
    for (uint64_t seen = unclaimed.load(std::memory_order_relaxed); (seen & 0xFFFFFFFF) < seen >> 32;) {
      const uint64_t first = seen & 0xFFFFFFFF;
      const uint64_t end = seen >> 32;
      // A third of what is left: a thread at a third of the others' speed still finishes its range in time.
      const uint64_t count = (end - first + 2) / 3;
      if (!unclaimed.compare_exchange_weak(seen, turn == 0 ? seen + count : seen - (count << 32),
                                           std::memory_order_acquire))
        continue;
      const uint64_t begin = turn == 0 ? first : end - count;
      call_(context_, begin, begin + count, thread);
      done += count;
      seen = unclaimed.load(std::memory_order_relaxed);
    }
    if (done > 0) unfinished_.fetch_sub(std::exchange(done, 0), std::memory_order_release);
  }
}

void ThreadPool::serve(int thread) {
  Backoff backoff;
  uint64_t joined = 0;
  while (true) {
    const uint32_t alarm = alarm_;
    if (stopping_) return;
    if (thread >= active_) {
      alarm_.wait(alarm);
    } else if (const uint64_t loop = loops_; loop != joined) {
      joined = loop;
      take_part(thread);
      backoff = {};
    } else if (backoff.tired()) {
      ++sleepers_;
      if (loops_ == joined) alarm_.wait(alarm);
      --sleepers_;
      backoff = {};
    } else {
      backoff.wait();
    }
  }
}

}  // namespace quern
