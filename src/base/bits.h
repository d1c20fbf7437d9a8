#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

namespace quern {

static_assert(std::endian::native == std::endian::little, "model files are read in place, as little-endian");

// Reads a value at any alignment.
template <class T>
T read_as(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void write_as(void* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

constexpr int64_t ceil_div(int64_t value, int64_t unit) { return (value + unit - 1) / unit; }
constexpr int64_t round_up(int64_t value, int64_t unit) { return ceil_div(value, unit) * unit; }

}  // namespace quern
