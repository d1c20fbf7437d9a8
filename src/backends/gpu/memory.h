#pragma once

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "backends/gpu/device.h"
#include "base/bits.h"
#include "base/error.h"
#include "program/step.h"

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

// The pages or slots of one pool. Any pool may come to use the engine's spare bytes, so memory is taken in slabs when
// it is first needed, and kernels are given addresses rather than numbers.
class Pieces {
 public:
  static constexpr int64_t kSlabBytes = 16 << 20;

  Pieces(Device& device, int64_t piece_bytes)
      : device_(&device),
        bytes_(piece_bytes),
        in_slab_(std::max<int64_t>(kSlabBytes / std::max<int64_t>(bytes_, 1), 1)) {}

  int64_t piece_bytes() const { return bytes_; }

  // Null for a piece that is absent or empty.
  uint8_t* address(int32_t id) {
    if (id < 0 || bytes_ == 0) return nullptr;
    while (id >= std::ssize(slabs_) * in_slab_) slabs_.emplace_back(*device_, in_slab_ * bytes_, false, "the context");
    return slabs_[id / in_slab_].at(id % in_slab_ * bytes_);
  }

 private:
  Device* device_;
  int64_t bytes_;
  int64_t in_slab_;
  std::vector<Memory> slabs_;
};

}  // namespace quern::gpu
