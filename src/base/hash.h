#pragma once

#include <cstdint>
#include <memory>
#include <span>

struct XXH3_state_s;

namespace quern {

// The 64-bit XXH3 of a stream of bytes. It detects accidents, not forgery.
class Hash {
 public:
  Hash();

  template <class Numbers>
  Hash& add(const Numbers& numbers) {
    return add_bytes(std::as_bytes(std::span(numbers)));
  }
  uint64_t value() const;

 private:
  Hash& add_bytes(std::span<const std::byte> bytes);

  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

}  // namespace quern
