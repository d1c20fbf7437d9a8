#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <compare>
#include <numeric>

#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/formatting.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace quern::jinja {
namespace {

using enum Operator;

[[noreturn]] void fail_operands(Operator op, const Value& left, const Value& right) {
  left.require_defined();
  right.require_defined();
  fail("'{}' does not work on {} and {}", spelling(op), left.type_name(), right.type_name());
}

[[noreturn]] void fail_overflow() { fail("an integer does not fit in 64 bits"); }

bool is_list_or_tuple(const Value& value) { return value.is(Type::kList) || value.is(Type::kTuple); }

int64_t multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) fail_overflow();
  return product;
}

int64_t integer_arithmetic(Operator op, int64_t a, int64_t b) {
  int64_t result = 1;
  switch (op) {
    case kAdd:
      if (__builtin_add_overflow(a, b, &result)) fail_overflow();
      return result;
    case kSubtract:
      if (__builtin_sub_overflow(a, b, &result)) fail_overflow();
      return result;
    case kMultiply: return multiply(a, b);
    case kPower:
      for (; b > 0; b /= 2) {
        if (b % 2 == 1) result = multiply(result, a);
        if (b > 1) a = multiply(a, a);
      }
      return result;
    default: break;
  }
  if (b == -1) return op == kModulo ? 0 : multiply(a, -1);  // the one division that can overflow
  const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
  return op == kModulo ? a % b + (rounded_up ? b : 0) : a / b - (rounded_up ? 1 : 0);
}

double real_arithmetic(Operator op, double a, double b) {
  switch (op) {
    case kAdd: return a + b;
    case kSubtract: return a - b;
    case kMultiply: return a * b;
    case kDivide: return a / b;
    case kPower: {
      const double power = std::pow(a, b);
      if (std::isfinite(a) && std::isfinite(b) && !std::isfinite(power)) fail("{} ** {} is out of range", a, b);
      return power;
    }
    default: break;
  }
  const double remainder = std::fmod(a, b);
  const bool rounded_up = remainder != 0 && (remainder < 0) != (b < 0);
  if (op == kModulo) return std::copysign(rounded_up ? remainder + b : remainder, b);
  return std::copysign(std::round((a - remainder) / b) - (rounded_up ? 1 : 0), a / b);
}

Value arithmetic(Operator op, const Value& left, const Value& right) {
  if ((op == kDivide || op == kFloorDivide || op == kModulo) && !right.truth()) fail("division by zero");
  if (left.is_integer() && right.is_integer() && op != kDivide && (op != kPower || right.integer() >= 0)) {
    return Value::of_int(integer_arithmetic(op, left.integer(), right.integer()));
  }
  return Value::of_float(real_arithmetic(op, left.real(), right.real()));
}

Value add_strings(const Value& left, const Value& right) {
  const bool markup = left.is(Type::kMarkup) || right.is(Type::kMarkup);
  Text sum;
  for (const Value* part : {&left, &right}) {
    if (markup && !part->is(Type::kMarkup)) {
      sum.append(escape_html(part->text()));
    } else {
      sum.append(part->text());
    }
  }
  return Value(std::move(sum), markup ? Type::kMarkup : Type::kString);
}

Value repeat(const Value& sequence, int64_t count) {
  const auto times = static_cast<size_t>(std::max<int64_t>(count, 0));
  if (sequence.is_string()) {
    Text text;
    text.append_repeated(sequence.text(), times);
    return Value(std::move(text), sequence.type());
  }
  const Items& once = sequence.items();
  Budget::check_room(multiply(static_cast<int64_t>(once.size() * sizeof(Value)), static_cast<int64_t>(times)));
  Items items;
  items.reserve(once.size() * times);
  while (items.size() < once.size() * times) items.insert(items.end(), once.begin(), once.end());
  return Value(std::move(items), sequence.type());
}

Value calculate(Operator op, const Value& left, const Value& right) {
  if (left.is_number() && right.is_number()) return arithmetic(op, left, right);
  if (op == kAdd && left.is_string() && right.is_string()) return add_strings(left, right);
  if (op == kAdd && is_list_or_tuple(left) && left.type() == right.type()) {
    Items items = left.items();
    items.insert(items.end(), right.items().begin(), right.items().end());
    return Value(std::move(items), left.type());
  }
  if (op == kMultiply) {
    if (right.is_integer() && (left.is_string() || is_list_or_tuple(left))) return repeat(left, right.integer());
    if (left.is_integer() && (right.is_string() || is_list_or_tuple(right))) return repeat(right, left.integer());
  }
  if (op == kModulo && left.is(Type::kString)) return Value(format_percent(left.text(), right));
  fail_operands(op, left, right);
}

// `op` only serves the error message.
std::partial_ordering compare(Operator op, const Value& left, const Value& right) {
  Budget::spend();
  if (left.is_number() && right.is_number()) return left.exact() <=> right.exact();
  if (left.is_string() && right.is_string()) {
    Budget::spend_on_copy(std::min(left.view().size(), right.view().size()));
    return left.view() <=> right.view();  // UTF-8 bytes sort as their code points do
  }
  if (!is_list_or_tuple(left) || left.type() != right.type()) fail_operands(op, left, right);
  const Items& a = left.items();
  const Items& b = right.items();
  const auto [in_a, in_b] = std::mismatch(a.begin(), a.end(), b.begin(), b.end(), equal);
  return in_a == a.end() || in_b == b.end() ? a.size() <=> b.size() : compare(op, *in_a, *in_b);
}

bool contains(const Value& container, const Value& wanted) {
  if (container.is_string()) return find_first(container.view(), wanted.view()) != std::string_view::npos;
  if (container.is(Type::kDict)) {
    require_key(wanted);
    return find_entry(container.entries(), wanted) != nullptr;
  }
  const Items items = iterate(container);
  return std::any_of(items.begin(), items.end(), [&](const Value& item) { return equal(item, wanted); });
}

bool equal_entries(const Entries& left, const Entries& right) {
  return left.size() == right.size() && std::all_of(left.begin(), left.end(), [&](const auto& entry) {
           const Value* other = find_entry(right, entry.first);
           return other != nullptr && equal(entry.second, *other);
         });
}

}  // namespace

std::string_view spelling(Operator op) {
  constexpr std::string_view kSpellings[] = {"+",  "-",  "*", "/",  "//", "%",  "**", "~",
                                             "==", "!=", "<", "<=", ">",  ">=", "in", "not in"};
  return kSpellings[static_cast<int>(op)];
}

Value apply(Operator op, const Value& left, const Value& right) {
  switch (op) {
    case kEqual: return Value::of_bool(equal(left, right));
    case kNotEqual: return Value::of_bool(!equal(left, right));
    case kLess: return Value::of_bool(std::is_lt(compare(op, left, right)));
    case kLessOrEqual: return Value::of_bool(std::is_lteq(compare(op, left, right)));
    case kGreater: return Value::of_bool(std::is_gt(compare(op, left, right)));
    case kGreaterOrEqual: return Value::of_bool(std::is_gteq(compare(op, left, right)));
    case kIn: return Value::of_bool(contains(right, left));
    case kNotIn: return Value::of_bool(!contains(right, left));
    case kConcatenate: {
      Text text = str(left);
      append_str(text, right);
      return Value(std::move(text));
    }
    default: return calculate(op, left, right);
  }
}

Value negate(const Value& value) {
  return value.is_integer() ? Value::of_int(multiply(value.integer(), -1)) : Value::of_float(-value.real());
}

Value truncate_to_int(double value) {
  if (std::isnan(value) || std::abs(value) >= 0x1p63) fail_overflow();
  return Value::of_int(static_cast<int64_t>(value));
}

bool equal(const Value& left, const Value& right) {
  Budget::spend();
  if (left.is_number() && right.is_number()) return left.exact() == right.exact();
  if (left.is_string() && right.is_string()) {
    if (left.view().size() != right.view().size()) return false;
    Budget::spend_on_copy(left.view().size());
    return left.view() == right.view();
  }
  if (left.type() != right.type()) return false;
  if (left.is_undefined() || left.is_same_as(right)) return true;
  if (left.is(Type::kDict)) return equal_entries(left.entries(), right.entries());
  if (!left.is_indexed() && !left.is(Type::kKeys) && !left.is(Type::kPairs)) return false;
  const Items& a = left.items();
  const Items& b = right.items();
  return left.is_indexed() ? std::equal(a.begin(), a.end(), b.begin(), b.end(), equal)
                           : std::is_permutation(a.begin(), a.end(), b.begin(), b.end(), equal);
}

bool less(const Value& left, const Value& right) { return std::is_lt(compare(kLess, left, right)); }

std::vector<size_t> sorted_order(const Items& keys, bool descending) {
  std::vector<size_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](size_t a, size_t b) {
    const std::partial_ordering result = compare(kLess, keys[a], keys[b]);
    // The standard sort may run off the end of its range if the order is not consistent.
    if (result == std::partial_ordering::unordered) fail("cannot sort a NaN");
    if (std::is_eq(result)) return a < b;
    return descending ? std::is_gt(result) : std::is_lt(result);
  });
  return order;
}

}  // namespace quern::jinja
