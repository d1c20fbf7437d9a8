// Bounds the memory that requests hold, however many there are.
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

namespace quern::server {

// A number of bytes that any thread may draw on through a Reservation.
class Quota {
 public:
  explicit Quota(int64_t bytes) : whole_(bytes), left_(bytes) {}

  int64_t left() const { return left_; }

 private:
  friend class Reservation;
  int64_t whole_;
  std::atomic<int64_t> left_;
};

// Part of a Quota, which must outlive it.
class Reservation {
 public:
  Reservation() = default;
  explicit Reservation(Quota& quota) : quota_(&quota) {}
  ~Reservation() {
    if (bytes_ > 0) quota_->left_ += bytes_;
  }
  Reservation(Reservation&& other) noexcept : quota_(other.quota_), bytes_(std::exchange(other.bytes_, 0)) {}
  Reservation& operator=(Reservation other) noexcept {
    std::swap(quota_, other.quota_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }

  int64_t bytes() const { return bytes_; }
  // What it could hold if there were no other.
  int64_t max() const { return quota_->whole_; }

  // False, and nothing changes, if the allowance has too little left.
  [[nodiscard]] bool resize(int64_t bytes) {
    const int64_t more = bytes - bytes_;
    int64_t left = quota_->left_;
    do {
      if (more > left) return false;
    } while (!quota_->left_.compare_exchange_weak(left, left - more));
    bytes_ = bytes;
    return true;
  }

 private:
  Quota* quota_ = nullptr;
  int64_t bytes_ = 0;
};

}  // namespace quern::server
