#include "base/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/os/machine.h"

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

  bool should_sleep(int poll) const {
    return poll == 0 || (spins_ >= kSpins && Clock::now() - yielding_since_ > poll * kSpinTimePerPollUnit);
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr int64_t kSpins = 256;
  // The default `poll` of 50 keeps workers awake while a token is sampled and printed.
  static constexpr std::chrono::microseconds kSpinTimePerPollUnit{40};

  int64_t spins_ = 0;
  Clock::time_point yielding_since_;
};

}  // namespace

std::vector<int> ThreadConfig::cpus_of(int thread) const {
  if (!nodes.empty()) return nodes[thread * nodes.size() / threads].cpus;
  return strict && !cpus.empty() ? std::vector{cpus[thread % cpus.size()]} : cpus;
}

void ThreadConfig::spread_over(std::vector<NumaNode> machine_nodes) {
  const auto unlike = [](const NumaNode& a, const NumaNode& b) { return a.cpus.size() != b.cpus.size(); };
  if (cpus.empty() && machine_nodes.size() > 1 && threads >= std::ssize(machine_nodes) &&
      std::ranges::adjacent_find(machine_nodes, unlike) == machine_nodes.end())
    nodes = std::move(machine_nodes);
}

ThreadPool::ThreadPool(std::vector<ThreadConfig> configs) : configs_(std::move(configs)), config_(configs_.data()) {
  for (ThreadConfig& config : configs_) size_ = std::max(size_, config.threads = std::max(config.threads, 1));
  counts_.resize(size_);
  balancer_.set_threads(size_);
  shares_ = std::vector<Share>(size_);
  try {
    for (int thread = 1; thread < size_; ++thread) workers_.emplace_back([this, thread] { worker_loop(thread); });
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

void ThreadPool::use_config(int index) {
  if (config_.exchange(&configs_[index])->threads < configs_[index].threads) wake_workers();
}

void ThreadPool::wake_workers() {
  ++wakeups_;
  wakeups_.notify_all();
}

void ThreadPool::run(int64_t items, LoadBalancer& balancer, const void* context, Call call) {
  if (items <= 0) return;
  context_ = context;
  call_ = call;
  unfinished_.store(items, std::memory_order_relaxed);
  const std::span<int64_t> counts = std::span(counts_).first(config().threads);
  balancer.set_threads(counts.size());
  balancer.divide(items, counts);
  uint64_t start = 0;
  for (size_t i = 0; i < counts.size(); start = counts[i++]) {
    shares_[i].start.store(start, std::memory_order_relaxed);
    shares_[i].speed.store(balancer.speed(i), std::memory_order_relaxed);
    shares_[i].unclaimed.store(start | counts[i] << 32, std::memory_order_release);
  }
  ++loops_;
  if (sleepers_ > 0) wake_workers();
  join_loop(0);
  for (Backoff backoff; unfinished_.load(std::memory_order_acquire) > 0;) backoff.wait();
  for (size_t i = 0; i < counts.size(); ++i) counts[i] = shares_[i].done.exchange(0, std::memory_order_relaxed);
  balancer.learn(counts);
}

// Returns how many items `thread` did.
int64_t ThreadPool::take_from(int owner, int thread) {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  Share& share = shares_[owner];
  const bool own = owner == thread;
  int64_t done = 0;
  for (uint64_t seen = share.unclaimed.load(kRelaxed); (seen & 0xFFFFFFFF) < seen >> 32;) {
    const uint64_t first = seen & 0xFFFFFFFF;
    const uint64_t end = seen >> 32;
    const float ratio = shares_[thread].speed.load(kRelaxed) / share.speed.load(kRelaxed);
    const uint64_t count =
        own ? own_claim(end - first) : helper_claim(end - first, ratio, first != share.start.load(kRelaxed));
    if (count == 0) break;
    if (!share.unclaimed.compare_exchange_weak(seen, own ? seen + count : seen - (count << 32),
                                               std::memory_order_acquire))
      continue;
    const uint64_t begin = own ? first : end - count;
    call_(context_, begin, begin + count, thread);
    done += count;
    seen = share.unclaimed.load(kRelaxed);
  }
  return done;
}

void ThreadPool::join_loop(int thread) {
  const int threads = config().threads;
  for (int turn = 0; turn < threads && thread < threads; ++turn) {
    const int64_t done = take_from((thread + turn) % threads, thread);
    if (done == 0) continue;
    shares_[thread].done.fetch_add(done, std::memory_order_relaxed);
    unfinished_.fetch_sub(done, std::memory_order_release);
  }
}

void ThreadPool::worker_loop(int thread) {
  Backoff backoff;
  uint64_t joined = 0;
  const ThreadConfig* placed_for = nullptr;
  std::optional<ScopedAffinity> affinity;
  while (true) {
    const uint32_t wakeups = wakeups_;
    if (stopping_) return;
    const ThreadConfig& now = config();
    if (thread >= now.threads) {
      wakeups_.wait(wakeups);
    } else if (&now != placed_for) {
      affinity.emplace(now.cpus_of(thread));
      placed_for = &now;
    } else if (const uint64_t loop = loops_; loop != joined) {
      joined = loop;
      join_loop(thread);
      backoff = {};
    } else if (backoff.should_sleep(now.poll)) {
      ++sleepers_;
      if (loops_ == joined) wakeups_.wait(wakeups);
      --sleepers_;
      backoff = {};
    } else {
      backoff.wait();
    }
  }
}

}  // namespace quern
