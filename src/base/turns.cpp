#include "base/turns.h"

#include <algorithm>

namespace quern {
namespace {

// How long the lock is kept for a user that is owed time, while it samples between two steps.
constexpr std::chrono::milliseconds kGrace{2};

}  // namespace

Turns::Turn::Turn(Turns* turns, Clock::duration& used) : turns_(turns), used_(used) {
  if (turns == nullptr) return;
  std::unique_lock lock(turns->mutex_);
  used = std::max(used, turns->floor_);
  turns->waiting_.push_back(&used);
  const auto is_next = [&] {
    return !turns->taken_ && *std::ranges::min_element(turns->waiting_, {}, [](auto* each) { return *each; }) == &used;
  };
  while (true) {
    turns->changed_.wait(lock, is_next);
    if (used <= turns->last_used_ || Clock::now() >= turns->last_end_ + kGrace) break;
    turns->changed_.wait_until(lock, turns->last_end_ + kGrace);
  }
  std::erase(turns->waiting_, &used);
  turns->taken_ = true;
  turns->floor_ = used;
  start_ = Clock::now();
}

Turns::Turn::~Turn() {
  if (turns_ == nullptr) return;
  const std::lock_guard lock(turns_->mutex_);
  turns_->last_end_ = Clock::now();
  turns_->last_used_ = used_ += turns_->last_end_ - start_;
  turns_->taken_ = false;
  turns_->changed_.notify_all();
}

}  // namespace quern
