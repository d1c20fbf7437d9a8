#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstdint>
#include <span>

namespace quern {

// The 64-bit XXH3 of a stream of bytes. It detects accidents, not forgery.
class Hash {
 public:
  Hash() { XXH3_64bits_reset(&state_); }

  template <class Numbers>
  Hash& add(const Numbers& numbers) {
    XXH3_64bits_update(&state_, std::data(numbers), std::span(numbers).size_bytes());
    return *this;
  }
  uint64_t value() const { return XXH3_64bits_digest(&state_); }

 private:
  XXH3_state_t state_ = {};
};

}  // namespace quern
