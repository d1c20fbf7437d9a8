#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

namespace quern {

// Zeroed memory, in huge pages where the system has them. A page costs nothing until it is first touched.
class Region {
 public:
  Region() = default;
  // `purpose` completes the message "not enough memory for ...".
  Region(int64_t bytes, std::string_view purpose);
  ~Region();
  Region(Region&& other) noexcept { *this = std::move(other); }
  Region& operator=(Region&& other) noexcept {
    std::swap(mapping_, other.mapping_);
    std::swap(mapped_bytes_, other.mapped_bytes_);
    std::swap(data_, other.data_);
    return *this;
  }

  uint8_t* data() const { return data_; }
  float* floats() const { return reinterpret_cast<float*>(data_); }

  // Gives the system back the whole pages within these bytes. What they held is lost.
  void discard(int64_t offset, int64_t bytes) const;

 private:
  void* mapping_ = nullptr;
  size_t mapped_bytes_ = 0;
  uint8_t* data_ = nullptr;
};

}  // namespace quern
