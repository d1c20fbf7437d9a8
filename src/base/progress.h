#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace quern {

// Shows on stderr how many bytes of a long job are done: a bar on a terminal, a line for each quarter anywhere else.
class Progress {
 public:
  Progress(std::string label, int64_t total_bytes);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void update(int64_t done_bytes);

 private:
  using Clock = std::chrono::steady_clock;

  void draw_bar(int64_t done) const;

  std::string label_;
  int64_t total_;
  bool on_terminal_;
  int64_t quarters_shown_ = 0;
  int64_t first_done_ = -1;  // a resumed job's speed counts only this run's bytes
  Clock::time_point started_ = Clock::now();
  Clock::time_point drawn_;
};

// "512 B", "1.5 GiB"
std::string size_text(int64_t bytes);

}  // namespace quern
