#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "backends/gpu/device.h"
#include "base/bits.h"
#include "base/error.h"
#include "program/backend.h"

namespace quern::gpu {

// Enough for any load, and a whole number of cache lines.
inline constexpr int64_t kAlignment = 256;

// Waits for the device, and fails if it has.
inline void wait_for(Device& device) {
  if (const char* fault = device.finish()) fail("the GPU {} has failed: {}", device.info().name, fault);
}

// Memory on the device, or host memory that it can copy quickly.
class Memory {
 public:
  Memory() = default;
  // `purpose` completes the message "not enough memory for ...".
  Memory(Device& device, int64_t bytes, bool on_host, std::string_view purpose)
      : data_(static_cast<uint8_t*>(device.allocate(std::max(bytes, kAlignment), on_host)), {&device, on_host}) {
    if (data_ != nullptr) return;
    wait_for(device);
    fail("not enough {} for {}: {} MiB", on_host ? "pinned memory" : "GPU memory", purpose, ceil_div(bytes, 1 << 20));
  }

  template <class T = uint8_t>
  T* at(int64_t offset = 0) const {
    return reinterpret_cast<T*>(data_.get() + offset);
  }
  // Of host memory.
  template <class T>
  T* for_kernels() const {
    return static_cast<T*>(data_.get_deleter().device->address_for_kernels(data_.get()));
  }

 private:
  struct Release {
    Device* device;
    bool on_host;
    void operator()(uint8_t* data) const { device->release(data, on_host); }
  };
  std::unique_ptr<uint8_t, Release> data_;
};

// Places arrays one after another. Without a base it only counts, and gives null.
class Arena {
 public:
  explicit Arena(uint8_t* base = nullptr) : base_(base) {}

  template <class T = uint8_t>
  T* take(int64_t count) {
    const int64_t offset = std::exchange(bytes_, bytes_ + round_up(count * sizeof(T), kAlignment));
    return base_ != nullptr ? reinterpret_cast<T*>(base_ + offset) : nullptr;
  }
  int64_t bytes() const { return bytes_; }

 private:
  uint8_t* base_;
  int64_t bytes_ = 0;
};

// The pages and slots. All their memory is taken at load, so no request can fail for want of it. Any pool may come to
// use the spare bytes, so a state block gets its place when it is first used, and kernels are given addresses.
class StateMemory {
 public:
  StateMemory(Device& device, const Capacity& capacity, const std::array<int64_t, 3>& state_block_bytes)
      : state_block_bytes_(state_block_bytes) {
    int64_t left = capacity.spare_bytes;
    for (const Pool pool : kPools) left += capacity.reserved_state_blocks(pool) * this->state_block_bytes(pool);
    // A state block lies within one allocation, so the end of each but the last may go unused.
    const int64_t largest = std::ranges::max(state_block_bytes);
    while (left > 0) {
      const int64_t bytes = std::min(left, std::max(device.info().max_allocation, 2 * largest));
      slabs_.push_back({Memory(device, bytes, false, "the context"), bytes});
      left -= bytes < left ? bytes - largest : bytes;
    }
  }

  int64_t state_block_bytes(Pool pool) const { return state_block_bytes_[static_cast<int>(pool)]; }

  // Null for a state block that is absent or empty.
  uint8_t* address(Pool pool, int32_t id) {
    if (id < 0 || state_block_bytes(pool) == 0) return nullptr;
    std::vector<uint8_t*>& places = places_[static_cast<int>(pool)];
    while (id >= std::ssize(places)) {
      for (; slab_ < slabs_.size() && used_ + state_block_bytes(pool) > slabs_[slab_].bytes; ++slab_) used_ = 0;
      if (slab_ == slabs_.size()) fail("the GPU was asked for more state than was planned");
      places.push_back(slabs_[slab_].memory.at(std::exchange(used_, used_ + state_block_bytes(pool))));
    }
    return places[id];
  }

 private:
  struct Slab {
    Memory memory;
    int64_t bytes;
  };

  std::array<int64_t, 3> state_block_bytes_;
  std::vector<Slab> slabs_;
  size_t slab_ = 0;   // the first with room
  int64_t used_ = 0;  // of that one
  std::array<std::vector<uint8_t*>, 3> places_;
};

}  // namespace quern::gpu
