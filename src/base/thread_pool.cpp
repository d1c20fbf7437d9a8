#include "base/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <system_error>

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

ThreadPool::ThreadPool(int threads) : size_(std::max(threads, 1)), active_(size_) {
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
  items_ = items;
  context_ = context;
  call_ = call;
  unfinished_.store(items, std::memory_order_relaxed);
  unclaimed_ = items;
  if (sleepers_ > 0) wake_workers();
  take_part(0);
  for (Backoff backoff; unfinished_.load(std::memory_order_acquire) > 0;) backoff.wait();
}

bool ThreadPool::take_part(int thread) {
  bool worked = false;
  for (int64_t left = unclaimed_.load(std::memory_order_relaxed); left > 0;) {
    // Half of an equal share: a thread at a third of the others' speed still finishes its range in time.
    const int64_t count = std::max<int64_t>(1, left / (2 * active_.load(std::memory_order_relaxed)));
    if (!unclaimed_.compare_exchange_weak(left, left - count, std::memory_order_acquire)) continue;
    call_(context_, items_ - left, items_ - left + count, thread);
    unfinished_.fetch_sub(count, std::memory_order_release);
    left = unclaimed_.load(std::memory_order_relaxed);
    worked = true;
  }
  return worked;
}

void ThreadPool::serve(int thread) {
  Backoff backoff;
  while (true) {
    const uint32_t alarm = alarm_;
    if (stopping_) return;
    if (thread >= active_) {
      alarm_.wait(alarm);
    } else if (take_part(thread)) {
      backoff = {};
    } else if (backoff.tired()) {
      ++sleepers_;
      if (unclaimed_ == 0) alarm_.wait(alarm);
      --sleepers_;
      backoff = {};
    } else {
      backoff.wait();
    }
  }
}

}  // namespace quern
