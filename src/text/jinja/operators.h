// Python's arithmetic and comparisons. Integers have 64 bits, and overflow is an error.
#pragma once

#include <vector>

#include "text/jinja/value.h"

namespace quern::jinja {

enum class Operator : uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
  kConcatenate,
  kEqual,
  kNotEqual,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
  kIn,
  kNotIn,
};

std::string_view spelling(Operator op);
Value apply(Operator op, const Value& left, const Value& right);
Value negate(const Value& value);
Value truncate_to_int(double value);

bool equal(const Value& left, const Value& right);
bool less(const Value& left, const Value& right);

// The indices of `keys` in sorted order. Equal keys keep their order, in either direction.
std::vector<size_t> sorted_order(const Items& keys, bool descending);

}  // namespace quern::jinja
