#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace quern::server {

// Threads for work that would hold up the network or the engine: parsing, rendering and tokenizing.
class Workers {
 public:
  explicit Workers(int count);
  // Drops the jobs that have not begun.
  ~Workers();

  // `job` must not throw.
  void post(std::function<void()> job);

 private:
  void work();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> jobs_;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace quern::server
