#pragma once

#include <algorithm>

#include "base/bits.h"
#include "base/os/region.h"

namespace quern::cpu {

// Memory that holds nothing from one op to the next: an area that threads share, and one for each thread alone. Every
// user reserves what it needs before `allocate`, and all start at offset 0.
class Scratch {
 public:
  explicit Scratch(int threads) : threads_(threads) {}

  void reserve_shared(int64_t bytes) { shared_bytes_ = std::max(shared_bytes_, round_up(bytes, 64)); }
  void reserve_own(int64_t bytes) { own_bytes_ = std::max(own_bytes_, round_up(bytes, 64)); }

  int64_t bytes() const { return threads_ * own_bytes_ + shared_bytes_; }
  void allocate() { memory_ = Region(bytes(), "scratch buffers"); }

  template <class T>
  T* own(int thread, int64_t offset = 0) const {
    return reinterpret_cast<T*>(memory_.data() + thread * own_bytes_ + offset);
  }
  template <class T>
  T* shared(int64_t offset = 0) const {
    return own<T>(threads_, offset);
  }

 private:
  int threads_;
  int64_t shared_bytes_ = 0;
  int64_t own_bytes_ = 0;
  Region memory_;
};

// Places arrays one after another, each on a cache line of its own.
struct Offsets {
  int64_t end = 0;

  template <class T>
  int64_t add(int64_t count) {
    return std::exchange(end, end + round_up(count * sizeof(T), 64));
  }
};

}  // namespace quern::cpu
