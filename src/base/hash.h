#pragma once

#include <bit>
#include <cstddef>
#include <span>

#include "base/bits.h"

namespace quern {

// Tells accidents apart; it is no defence against forgery. Runs whose sizes are multiples of 4 may be joined or cut.
// Saved caches hold its values, so they must never change.
class Hash {
 public:
  template <class Numbers>
  Hash& add(const Numbers& numbers) {
    const auto bytes = std::as_bytes(std::span(numbers));
    size_t at = 0;
    for (; at + sizeof(uint32_t) <= bytes.size(); at += sizeof(uint32_t)) mix(read_as<uint32_t>(&bytes[at]));
    for (; at < bytes.size(); ++at) mix(std::to_integer<uint32_t>(bytes[at]));
    return *this;
  }
  uint64_t value() const { return value_; }

 private:
  void mix(uint32_t word) { value_ = std::rotl((value_ ^ word) * 0x9E3779B97F4A7C15, 29); }

  uint64_t value_ = 1;
};

}  // namespace quern
