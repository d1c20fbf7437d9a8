#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <vector>

namespace quern {

// A lock that gives its users equal time, and not equal numbers of turns: a model that decodes in short steps keeps
// half its speed beside one that prefills in long ones.
class Turns {
 public:
  using Clock = std::chrono::steady_clock;

  // Holds the lock while it lives. `used` is its user's account, which starts at zero. With no `turns` it does nothing.
  class Turn {
   public:
    Turn(Turns* turns, Clock::duration& used);
    ~Turn();
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

   private:
    Turns* turns_;
    Clock::duration& used_;
    Clock::time_point start_;
  };

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<const Clock::duration*> waiting_;
  bool taken_ = false;
  Clock::duration floor_{};  // a user that was idle has saved nothing up
  Clock::duration last_used_{};
  Clock::time_point last_end_;
};

}  // namespace quern
