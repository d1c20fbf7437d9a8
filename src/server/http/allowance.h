// Bounds the memory that requests hold, however many there are.
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

namespace quern::server {

// A number of bytes that any thread may draw on through a Lease.
class Allowance {
 public:
  explicit Allowance(int64_t bytes) : whole_(bytes), left_(bytes) {}

  int64_t left() const { return left_; }

 private:
  friend class Lease;
  int64_t whole_;
  std::atomic<int64_t> left_;
};

// Part of an Allowance, which must outlive it.
class Lease {
 public:
  Lease() = default;
  explicit Lease(Allowance& allowance) : allowance_(&allowance) {}
  ~Lease() {
    if (bytes_ > 0) allowance_->left_ += bytes_;
  }
  Lease(Lease&& other) noexcept : allowance_(other.allowance_), bytes_(std::exchange(other.bytes_, 0)) {}
  Lease& operator=(Lease other) noexcept {
    std::swap(allowance_, other.allowance_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }

  int64_t bytes() const { return bytes_; }
  // What it could hold if there were no other.
  int64_t most() const { return allowance_->whole_; }

  // False, and nothing changes, if the allowance has too little left.
  [[nodiscard]] bool resize(int64_t bytes) {
    const int64_t more = bytes - bytes_;
    int64_t left = allowance_->left_;
    do {
      if (more > left) return false;
    } while (!allowance_->left_.compare_exchange_weak(left, left - more));
    bytes_ = bytes;
    return true;
  }

 private:
  Allowance* allowance_ = nullptr;
  int64_t bytes_ = 0;
};

}  // namespace quern::server
