#pragma once

#include <functional>
#include <memory>

namespace quern::server {

// A thread pool. Asio stays in workers.cpp, since it is slow to compile.
class Workers {
 public:
  explicit Workers(int threads);
  ~Workers();

  // `work` must not throw.
  void post(std::function<void()> work);
  // Waits for the work in progress. No more is begun, though it may still be posted.
  void stop();

 private:
  struct Pool;
  std::unique_ptr<Pool> pool_;
};

}  // namespace quern::server
