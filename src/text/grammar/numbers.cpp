#include "text/grammar/numbers.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>

#include "base/strings.h"
#include "text/grammar/sorted_set.h"

namespace quern::grammar {
namespace {

constexpr int kExactDigits = 15;  // a decimal of this many digits keeps its order among doubles
constexpr size_t kWorkPerState = 100;
constexpr size_t kMaxWork = 5'000'000;
constexpr int kWholeDigits = 19;
constexpr int kSteppedDigits = 10;  // each digit needs a state for each remainder

struct Decimal {
  Decimal() = default;
  explicit Decimal(ExactNumber value) : negative(value < 0), whole(value.digits()) {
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

// The remainder after one more digit, which is `place` places behind the point. It is -1 once no digits can make a
// multiple.
int remainder_after(int remainder, NumberStep step, char digit, int place) {
  if (place > step.places) return digit == '0' ? remainder : -1;
  return (remainder * 10 + digit - '0') % step.units;
}

bool ends_as_multiple(int remainder, NumberStep step, int places) {
  while (places < step.places) remainder = remainder_after(remainder, step, '0', ++places);
  return remainder == 0;
}

bool is_multiple(ExactNumber value, NumberStep step) {
  const Decimal decimal(value);
  int remainder = 0;
  int place = 0;
  for (const char digit : decimal.whole) remainder = remainder_after(remainder, step, digit, 0);
  for (const char digit : decimal.fraction) remainder = remainder_after(remainder, step, digit, ++place);
  return ends_as_multiple(remainder, step, place);
}

void tighten(std::optional<NumberRange::Limit>& limit, const std::optional<NumberRange::Limit>& next, int direction) {
  if (!next) return;
  if (!limit || (direction > 0 ? next->value > limit->value : next->value < limit->value) ||
      (next->value == limit->value && next->exclusive)) {
    limit = next;
  }
}

// What matters about the start of a number.
struct Reading {
  bool negative = false;
  bool nonzero = false;
  int whole_digits = 0;
  int fraction_digits = -1;     // 0 just after the point
  std::vector<int> remainders;  // for each step, and then for each avoided one
  std::array<int, 2> order{};   // of the digits so far against those of each limit
  auto operator<=>(const Reading&) const = default;
};

class NumberReader {
 public:
  explicit NumberReader(const NumberRange& range)
      : limits_{range.low, range.high}, steps_(range.steps), needed_steps_(steps_.size()) {
    for (const NumberStep step : steps_) max_places_ = std::min(max_places_, step.places);
    steps_.insert(steps_.end(), range.avoided.begin(), range.avoided.end());
    if (std::ranges::any_of(steps_, [](NumberStep step) { return step.units > 1; })) max_digits_ = kSteppedDigits;
    for (int side = 0; side < 2; ++side) {
      if (!limits_[side]) continue;
      const Decimal& limit = decimals_[side] = Decimal(limits_[side]->value);
      max_digits_ = std::max<int>(max_digits_, std::ssize(limit.whole) + 1);
      if (limit.whole == "0" && !limit.fraction.empty()) {
        leading_zeros_ = std::max<int>(leading_zeros_, limit.fraction.find_first_not_of('0'));
      }
    }
  }

  Reading start() const { return {.remainders = std::vector<int>(steps_.size())}; }

  std::optional<Reading> after(Reading reading, char next) const {
    if (next == '-') {
      if (reading.negative || reading.whole_digits > 0 || reading.fraction_digits >= 0) return std::nullopt;
      reading.negative = true;
      return reading;
    }
    if (next == '.') {
      if (max_places_ == 0 || reading.whole_digits == 0 || reading.fraction_digits >= 0) return std::nullopt;
      compare_lengths(reading);
      reading.fraction_digits = 0;
      if (!reading.nonzero) reading.whole_digits = 0;
      return reading;
    }
    if (reading.fraction_digits >= 0) {
      if (reading.fraction_digits == max_places_) return std::nullopt;
      // Zeros before the first significant digit do not count against the limit on digits.
      if (!reading.nonzero && next == '0' && -reading.whole_digits < leading_zeros_) --reading.whole_digits;
      if (reading.whole_digits + reading.fraction_digits >= kExactDigits) return std::nullopt;
      compare_digit(reading, next, &Decimal::fraction, reading.fraction_digits++);
    } else {
      if (reading.whole_digits == max_digits_ || (reading.whole_digits > 0 && !reading.nonzero)) return std::nullopt;
      compare_digit(reading, next, &Decimal::whole, reading.whole_digits++);
    }
    for (size_t i = 0; i < steps_.size(); ++i) {
      reading.remainders[i] = remainder_after(reading.remainders[i], steps_[i], next, reading.fraction_digits);
    }
    reading.nonzero |= next != '0';
    return reading;
  }

  bool accepts(Reading reading) const {
    if (reading.fraction_digits == 0 || (reading.negative && !reading.nonzero)) return false;
    for (size_t i = 0; i < steps_.size(); ++i) {
      const bool multiple = ends_as_multiple(reading.remainders[i], steps_[i], std::max(reading.fraction_digits, 0));
      if (multiple != (i < needed_steps_)) return false;
    }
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
  std::vector<NumberStep> steps_;
  size_t needed_steps_;
  int max_digits_ = kWholeDigits;
  int max_places_ = std::numeric_limits<int>::max();
  int leading_zeros_ = 0;
};

}  // namespace

std::optional<NumberStep> NumberStep::of(ExactNumber value) {
  if (value <= 0 || value > kMaxUnits) return std::nullopt;
  const Decimal decimal(value);
  const std::optional<int> units = parse_integer<int>(decimal.whole + decimal.fraction);
  if (!units || *units > kMaxUnits || decimal.fraction.size() > kMaxPlaces) return std::nullopt;
  return NumberStep{*units, static_cast<int>(decimal.fraction.size())};
}

void NumberRange::narrow(const NumberRange& other) {
  tighten(low, other.low, 1);
  tighten(high, other.high, -1);
  steps.insert(steps.end(), other.steps.begin(), other.steps.end());
  avoided.insert(avoided.end(), other.avoided.begin(), other.avoided.end());
  make_set(steps);
  make_set(avoided);
}

bool NumberRange::limits_cross() const {
  if (!low || !high) return false;
  return high->value < low->value || (high->value == low->value && (high->exclusive || low->exclusive));
}

bool NumberRange::contains(ExactNumber value) const {
  if (low && (low->exclusive ? value <= low->value : value < low->value)) return false;
  if (high && (high->exclusive ? value >= high->value : value > high->value)) return false;
  const auto divides = [value](NumberStep step) { return is_multiple(value, step); };
  return std::ranges::all_of(steps, divides) && std::ranges::none_of(avoided, divides);
}

std::vector<NumberRange> subtract(const NumberRange& range, const NumberRange& removed) {
  std::vector<NumberRange> pieces;
  const auto keep = [&](NumberRange piece) {
    piece.narrow(range);
    if (!piece.limits_cross()) pieces.push_back(std::move(piece));
  };
  if (removed.low) keep({.high = NumberRange::Limit{removed.low->value, !removed.low->exclusive}});
  if (removed.high) keep({.low = NumberRange::Limit{removed.high->value, !removed.high->exclusive}});
  for (const NumberStep step : removed.steps) {
    if (std::ranges::count(range.steps, step) == 0) keep({.low = removed.low, .high = removed.high, .avoided = {step}});
  }
  return pieces;
}

Automaton number_automaton(const NumberRange& range) {
  const NumberReader reader(range);
  Automaton result;
  std::vector<Reading> readings = {reader.start()};
  std::map<Reading, int> states = {{reader.start(), result.add_state()}};
  for (int state = 0; state < std::ssize(readings); ++state) {
    result.work += kWorkPerState * (1 + readings[state].remainders.size() / 8);
    if (result.work > kMaxWork) throw TooLarge(kMaxWork, "steps to work out");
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
