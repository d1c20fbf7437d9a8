#pragma once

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
      : state_block_bytes_(state_block_bytes), bytes_(capacity.spare_bytes) {
    for (const Pool pool : kPools) bytes_ += capacity.reserved_state_blocks(pool) * this->state_block_bytes(pool);
    memory_ = Memory(device, bytes_, false, "the context");
  }

  int64_t state_block_bytes(Pool pool) const { return state_block_bytes_[static_cast<int>(pool)]; }

  // Null for a state block that is absent or empty.
  uint8_t* address(Pool pool, int32_t id) {
    if (id < 0 || state_block_bytes(pool) == 0) return nullptr;
    std::vector<uint8_t*>& places = places_[static_cast<int>(pool)];
    while (id >= std::ssize(places)) {
      if (used_ + state_block_bytes(pool) > bytes_) fail("the GPU was asked for more state than was planned");
      places.push_back(memory_.at(std::exchange(used_, used_ + state_block_bytes(pool))));
    }
    return places[id];
  }

 private:
  std::array<int64_t, 3> state_block_bytes_;
  int64_t bytes_;
  int64_t used_ = 0;
  Memory memory_;
  std::array<std::vector<uint8_t*>, 3> places_;
};

}  // namespace quern::gpu
