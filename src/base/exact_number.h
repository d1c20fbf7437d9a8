#pragma once

#include <array>
#include <charconv>
#include <cmath>
#include <compare>
#include <concepts>
#include <cstdint>
#include <string>

namespace quern {

// Any double or 64-bit integer, without rounding. A long double would do only on some systems.
class ExactNumber {
 public:
  ExactNumber(double value) : nearest_(value) {}
  template <std::integral Integer>
  ExactNumber(Integer value) : nearest_(static_cast<double>(value)), rest_(value - static_cast<__int128>(nearest_)) {}

  std::partial_ordering operator<=>(const ExactNumber&) const = default;

  double nearest() const { return nearest_; }
  // The absolute value of an integer.
  uint64_t magnitude() const {
    const __int128 whole = static_cast<__int128>(nearest_) + rest_;
    return whole < 0 ? -whole : whole;
  }
  // The absolute value with no exponent. A fraction has the fewest digits that tell it from other doubles.
  std::string digits() const {
    if (rest_ != 0) return std::to_string(magnitude());
    std::array<char, 400> text{};
    return {text.data(),
            std::to_chars(text.data(), text.data() + text.size(), std::abs(nearest_), std::chars_format::fixed).ptr};
  }

 private:
  double nearest_;
  int rest_ = 0;
};

}  // namespace quern
