#pragma once

#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "engine/engine.h"

namespace quern::library {

// Lets any number of threads run requests on one engine, which has a thread of its own.
class SharedEngine {
 public:
  explicit SharedEngine(Engine& engine);
  // No `run` may be in progress.
  ~SharedEngine();

  // Waits for the request to end. Its `on_token` is called on this thread, while the engine goes on; `on_logits` is
  // called on the engine's. `cancelled` may be null.
  Outcome run(Request request, const std::atomic<bool>* cancelled);

  // Whether this process is a child of the one that has the engine's threads.
  bool is_forked() const { return getpid() != process_; }

 private:
  struct Call;

  void work();
  void withdraw(Call& call);
  void tend(Call& call);
  std::optional<Token> next_token(Call& call);

  Engine& engine_;
  pid_t process_ = getpid();
  std::mutex mutex_;  // guards the calls, and all that is in them
  std::condition_variable changed_;
  std::vector<Call*> calls_;
  bool stopping_ = false;
  std::jthread thread_;
};

}  // namespace quern::library
