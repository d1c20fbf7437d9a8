#include "base/progress.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/os/terminal.h"

namespace quern {
namespace {

constexpr auto kRedrawInterval = std::chrono::milliseconds(100);
constexpr int kBarWidth = 20;
// Smaller jobs end too soon for their quarters to be worth a line each.
constexpr int64_t kLongJobBytes = 16 << 20;

// Unlike fmt::print, this does not throw: a closed stderr is no reason to stop the job.
void show(const std::string& text) { write_all(StandardStream::kError, text); }

thread_local const Progress::Watch* thread_watch = nullptr;

}  // namespace

std::string size_text(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double size = static_cast<double>(bytes) / 1024;
  const char* prefix = "KMGTPE";
  while (size >= 1024) {
    size /= 1024;
    ++prefix;
  }
  return fmt::format("{:.1f} {}iB", size, *prefix);
}

Progress::Watch::Watch(std::function<void()> check, Listener listener)
    : check_(std::move(check)), listener_(std::move(listener)) {
  thread_watch = this;
}

Progress::Watch::~Watch() { thread_watch = nullptr; }

void Progress::Watch::poll() {
  if (thread_watch != nullptr) thread_watch->check_();
}

std::string Progress::amount_text(double amount) const {
  return unit_.empty() ? size_text(static_cast<int64_t>(amount))
                       : fmt::format("{:.{}f} {}", amount, amount == static_cast<int64_t>(amount) ? 0 : 1, unit_);
}

Progress::Progress(std::string label, int64_t total, std::string unit)
    : unit_(std::move(unit)),
      label_(std::move(label)),
      total_(total),
      on_terminal_(is_terminal(StandardStream::kError)) {
  if (on_terminal_) {
    draw_bar(0);
  } else {
    show(fmt::format("{} ({})\n", label_, amount_text(total_)));
  }
}

Progress::~Progress() {
  if (on_terminal_) show("\n");
}

void Progress::update(int64_t count) {
  const int64_t done = std::clamp<int64_t>(count, 0, total_);
  Watch::poll();
  if (thread_watch != nullptr && thread_watch->listener_) thread_watch->listener_(label_, done, total_);
  if (first_done_ < 0 || done < first_done_) first_done_ = done;
  if (on_terminal_) {
    if (done < total_ && Clock::now() - drawn_ < kRedrawInterval) return;
    drawn_ = Clock::now();
    draw_bar(done);
  } else if (total_ >= (unit_.empty() ? kLongJobBytes : 4) && 4 * done / total_ > quarters_shown_) {
    quarters_shown_ = 4 * done / total_;
    show(fmt::format("{}: {}%\n", label_, quarters_shown_ * 25));
  }
}

void Progress::draw_bar(int64_t done) const {
  const double share = total_ > 0 ? static_cast<double>(done) / static_cast<double>(total_) : 1;
  const double seconds = std::chrono::duration<double>(Clock::now() - started_).count();
  std::string figures = fmt::format(" [{:<{}}] {:3}% of {}", std::string(static_cast<size_t>(share * kBarWidth), '='),
                                    kBarWidth, static_cast<int>(share * 100), amount_text(total_));
  if (seconds > 0.5 && first_done_ >= 0) {
    figures += fmt::format(", {}/s", amount_text(static_cast<double>(done - first_done_) / seconds));
  }
  // A line that wrapped could not be drawn over.
  const int columns = terminal_width(StandardStream::kError);
  const size_t room = (columns > 0 ? columns : 80) - 1;
  const std::string line = label_.substr(0, room - std::min(room, figures.size())) + figures;
  show(fmt::format("\r{}\x1b[K", line.substr(0, room)));
}

}  // namespace quern
