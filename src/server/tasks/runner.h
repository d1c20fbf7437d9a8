#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "server/tasks/task.h"

namespace quern::server {

// The one thread that uses the engine. It sleeps while there is nothing to do.
class Runner {
 public:
  explicit Runner(Engine& engine);
  // Abandons every task, and leaves the engine empty for its owner.
  ~Runner();

  void add(std::shared_ptr<Task> task);
  Metrics metrics() const;

 private:
  void run();
  bool take_arrivals(bool busy);
  void tend_tasks();
  void step();
  bool engine_has_work() const;

  Engine& engine_;
  std::vector<std::shared_ptr<Task>> tasks_;
  Metrics metrics_;

  mutable std::mutex mutex_;  // guards the three below
  std::vector<std::shared_ptr<Task>> arrivals_;
  Metrics published_;
  bool stopping_ = false;
  std::condition_variable changed_;

  std::jthread thread_;
};

}  // namespace quern::server
