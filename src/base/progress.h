#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>

namespace quern {

// Shows on stderr how much of a long job is done: a bar on a terminal, a line for each quarter anywhere else.
class Progress {
 public:
  // While it lives, `listener` hears of each update on its thread. `check` is called with each too, and during waits.
  // Either may throw to end the job.
  class Watch {
   public:
    using Listener = std::function<void(const std::string& label, int64_t done, int64_t total)>;
    explicit Watch(std::function<void()> check, Listener listener = {});
    ~Watch();
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;

    // For a job that is waiting.
    static void poll();

   private:
    friend Progress;
    std::function<void()> check_;
    Listener listener_;
  };

  // It counts bytes, unless `unit` names something else, such as "requests".
  Progress(std::string label, int64_t total, std::string unit = "");
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void update(int64_t count);

 private:
  using Clock = std::chrono::steady_clock;

  std::string amount_text(double amount) const;
  void draw_bar(int64_t done) const;

  std::string unit_;
  std::string label_;
  int64_t total_;
  bool on_terminal_;
  int64_t quarters_shown_ = 0;
  int64_t first_done_ = -1;  // a resumed job's speed counts only this run's work
  Clock::time_point started_ = Clock::now();
  Clock::time_point drawn_;
};

// "512 B", "1.5 GiB"
std::string size_text(int64_t bytes);

}  // namespace quern
