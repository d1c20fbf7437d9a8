#include "text/grammar/numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>

namespace quern::grammar {
namespace {

constexpr int kExactDigits = 15;  // a decimal of this many digits keeps its order among doubles
constexpr int kWholeDigits = 19;
constexpr int kSteppedDigits = 10;  // each digit needs a state for each remainder

struct Decimal {
  Decimal() = default;
  explicit Decimal(long double value) : negative(value < 0) {
    std::array<char, 400> buffer{};
    const auto write = [&](auto size) {
      return std::to_chars(buffer.data(), buffer.data() + buffer.size(), size, std::chars_format::fixed).ptr;
    };
    // A fraction came from a double, and its shortest form is what the schema's author wrote.
    const long double size = std::abs(value);
    whole.assign(buffer.data(), size == std::floor(size) ? write(size) : write(static_cast<double>(size)));
    if (const size_t point = whole.find('.'); point != std::string::npos) {
      fraction = whole.substr(point + 1);
      whole.resize(point);
    }
  }

  bool negative = false;
  std::string whole;
  std::string fraction;  // with no zero at its end
};

int sign(int value) { return value < 0 ? -1 : value > 0 ? 1 : 0; }

// What matters about the start of a number.
struct Reading {
  bool negative = false;
  bool nonzero = false;
  int whole_digits = 0;
  int fraction_digits = -1;  // 0 just after the point
  int remainder = 0;
  std::array<int, 2> order{};  // of the digits so far against those of each limit
  auto operator<=>(const Reading&) const = default;
};

class NumberReader {
 public:
  explicit NumberReader(const NumberRange& range)
      : limits_{range.low, range.high}, step_(range.step), max_digits_(step_ > 1 ? kSteppedDigits : kWholeDigits) {
    for (int side = 0; side < 2; ++side) {
      if (!limits_[side]) continue;
      const Decimal& limit = decimals_[side] = Decimal(limits_[side]->value);
      max_digits_ = std::max<int>(max_digits_, std::ssize(limit.whole) + 1);
      if (limit.whole == "0" && !limit.fraction.empty()) {
        leading_zeros_ = std::max<int>(leading_zeros_, limit.fraction.find_first_not_of('0'));
      }
    }
  }

  std::optional<Reading> after(Reading reading, char next) const {
    if (next == '-') return reading == Reading{} ? std::optional(Reading{.negative = true}) : std::nullopt;
    if (next == '.') {
      if (step_ > 0 || reading.whole_digits == 0 || reading.fraction_digits >= 0) return std::nullopt;
      compare_lengths(reading);
      reading.fraction_digits = 0;
      if (!reading.nonzero) reading.whole_digits = 0;
      return reading;
    }
    if (reading.fraction_digits >= 0) {
      // Zeros before the first significant digit do not count against the limit on digits.
      if (!reading.nonzero && next == '0' && -reading.whole_digits < leading_zeros_) --reading.whole_digits;
      if (reading.whole_digits + reading.fraction_digits >= kExactDigits) return std::nullopt;
      compare_digit(reading, next, &Decimal::fraction, reading.fraction_digits++);
    } else {
      if (reading.whole_digits == max_digits_ || (reading.whole_digits > 0 && !reading.nonzero)) return std::nullopt;
      compare_digit(reading, next, &Decimal::whole, reading.whole_digits++);
      if (step_ > 1) reading.remainder = (reading.remainder * 10 + next - '0') % step_;
    }
    reading.nonzero |= next != '0';
    return reading;
  }

  bool accepts(Reading reading) const {
    if (reading.fraction_digits == 0 || reading.remainder != 0 || (reading.negative && !reading.nonzero)) return false;
    if (reading.fraction_digits < 0) {
      if (reading.whole_digits == 0) return false;
      compare_lengths(reading);
    }
    for (int side = 0; side < 2; ++side) {
      if (!limits_[side]) continue;
      const Decimal& limit = decimals_[side];
      int order = reading.order[side];
      if (order == 0 && std::max(reading.fraction_digits, 0) < std::ssize(limit.fraction)) order = -1;
      if (reading.negative != limit.negative) order = 1;
      if (reading.negative) order = -order;
      if (order == 0 ? limits_[side]->exclusive : (order > 0) != (side == 0)) return false;
    }
    return true;
  }

 private:
  void compare_digit(Reading& reading, char digit, std::string Decimal::* part, int index) const {
    for (int side = 0; side < 2; ++side) {
      const std::string& digits = decimals_[side].*part;
      if (!limits_[side] || reading.order[side] != 0) continue;
      reading.order[side] = sign(digit - (index < std::ssize(digits) ? digits[index] : '0'));
    }
  }

  // Once the whole part has ended, its length outranks its digits.
  void compare_lengths(Reading& reading) const {
    for (int side = 0; side < 2; ++side) {
      const int longer = reading.whole_digits - std::ssize(decimals_[side].whole);
      if (limits_[side] && longer != 0) reading.order[side] = sign(longer);
    }
  }

  std::array<std::optional<NumberRange::Limit>, 2> limits_;
  std::array<Decimal, 2> decimals_;
  int step_;
  int max_digits_;
  int leading_zeros_ = 0;
};

}  // namespace

bool NumberRange::contains(long double value) const {
  if (low && (low->exclusive ? value <= low->value : value < low->value)) return false;
  if (high && (high->exclusive ? value >= high->value : value > high->value)) return false;
  return step == 0 || std::fmod(value, step) == 0;
}

Automaton number_automaton(const NumberRange& range) {
  const NumberReader reader(range);
  Automaton result;
  std::vector<Reading> readings(1);
  std::map<Reading, int> states = {{Reading{}, result.add_state()}};
  for (int state = 0; state < std::ssize(readings); ++state) {
    std::map<int, std::string> chars_to;
    for (const char next : std::string_view("-.0123456789")) {
      const std::optional<Reading> reading = reader.after(readings[state], next);
      if (!reading) continue;
      const auto [target, is_new] = states.try_emplace(*reading, std::ssize(readings));
      if (is_new) {
        readings.push_back(*reading);
        result.add_state(reader.accepts(*reading));
      }
      chars_to[target->second] += next;
    }
    for (const auto& [target, chars] : chars_to) result.add_edge(state, CharSet::of(chars), target);
  }
  return result;
}

}  // namespace quern::grammar
