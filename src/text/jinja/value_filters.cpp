// Filters on a single value, most often a string or a number.
#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/strings.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/formatting.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace quern::jinja {
namespace {

Value with_default(const Call& call) {
  const bool missing = call.self.is_undefined() || (call.flag(1) && !call.self.truth());
  return missing ? call.value(0, Value::of_string("")) : call.self;
}

// An indent is given as its text or as a number of spaces.
Text indentation(const Value& given) {
  return given.is_string() ? given.text() : apply(Operator::kMultiply, Value::of_string(" "), given).text();
}

// Transformers' version, which neither sorts keys nor escapes HTML.
Value tojson(const Call& call) {
  JsonStyle style{.ensure_ascii = call.flag(0), .sort_keys = call.flag(3)};
  if (call.has_value(1)) style.indent = indentation(call[1]);
  style.item_separator = Text(style.indent ? "," : ", ");
  style.key_separator = Text(": ");
  if (call.has_value(2)) {
    const Items separators = iterate(call[2]);
    if (separators.size() != 2) fail("tojson needs two separators");
    style.item_separator = separators[0].text();
    style.key_separator = separators[1].text();
  }
  return Value(to_json(call.self, style));
}

Value indent(const Call& call) {
  const Text margin = indentation(call.value(0, Value::of_int(4)));
  Text text = call.self.text();
  text.append("\n");  // so that a final line break is kept
  const std::vector<Text> lines = split_lines(text, false);
  Text result;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i > 0) result.append("\n", text.is_literal(0));
    if (i == 0 ? call.flag(1) : call.flag(2) || !lines[i].empty()) result.append(margin);
    result.append(lines[i]);
  }
  return call.like_self(std::move(result));
}

template <Case wanted>
Value case_filter(const Call& call) {
  Text text = change_case(str(call.self), wanted);
  return wanted == Case::kWordTitle ? Value(std::move(text)) : call.like_self(std::move(text));
}

Value replace_filter(const Call& call) {
  return Value(replace(str(call.self), str(call[0]).view(), str(call[1]), call.integer(2, -1)));
}

Value escape(const Call& call) {
  return call.self.is(Type::kMarkup) ? call.self : Value(escape_html(str(call.self)), Type::kMarkup);
}

Value format(const Call& call) {
  const auto& [positional, named] = call.arguments;
  if (!positional.empty() && !named.empty()) fail("format takes arguments by position or by name, but not both");
  Entries entries;
  for (const auto& [name, value] : named) set_entry(entries, Value::of_string(name), value);
  const Value values = named.empty() ? Value(positional, Type::kTuple) : Value(std::move(entries));
  return apply(Operator::kModulo, call.like_self(str(call.self)), values);
}

Value truncate(const Call& call) {
  const int64_t wanted = call.integer(0, 255);
  const Value ending = call.value(2, Value::of_string("..."));
  const int64_t leeway = call.integer(3, 5);
  const auto ending_length = static_cast<int64_t>(length(ending));
  if (wanted < ending_length || leeway < 0) fail("truncate needs room for its ending, and a leeway of 0 or more");
  if (static_cast<int64_t>(length(call.self)) - leeway <= wanted) return call.self;
  Text kept = get_slice(call.self, {}, Value::of_int(wanted - ending_length), {}).text();
  if (!call.flag(1)) kept = kept.part(0, std::min(kept.size(), kept.view().rfind(' ')));
  return apply(Operator::kAdd, call.like_self(std::move(kept)), ending);
}

Value count_words(const Call& call) {
  const Text text = str(call.self);
  Budget::spend(text.size());
  size_t count = 0;
  bool in_word = false;
  for (size_t at = 0; at < text.size();) {
    const auto [code, size] = character_at(text.view(), at);
    const bool was_in_word = std::exchange(in_word, code == '_' || is_letter_or_number(code));
    if (in_word && !was_in_word) ++count;
    at += size;
  }
  return Value::of_size(count);
}

// The text of a number without what Python allows around and within it, and from_chars does not.
std::string bare_number(const Text& text, int64_t base) {
  const Text stripped = change_case(strip(text, nullptr, Side::kBoth), Case::kLower);
  std::string_view rest = stripped.view();
  std::string bare = rest.starts_with('-') ? "-" : "";
  if (rest.starts_with('-') || rest.starts_with('+')) rest.remove_prefix(1);
  if (rest.starts_with('-')) return {};
  if ((base == 16 && rest.starts_with("0x")) || (base == 8 && rest.starts_with("0o")) ||
      (base == 2 && rest.starts_with("0b"))) {
    rest.remove_prefix(2);
  }
  for (size_t i = 0; i < rest.size(); ++i) {
    const bool groups =
        rest[i] == '_' && i > 0 && i + 1 < rest.size() && is_digit(rest[i - 1]) && is_digit(rest[i + 1]);
    if (!groups) bare += rest[i];
  }
  return bare;
}

std::optional<double> as_real(const Value& value) {
  value.require_defined();
  if (value.is_number()) return value.real();
  if (!value.is_string()) return std::nullopt;
  const std::string bare = bare_number(value.text(), 10);
  double number = 0;
  const auto [end, error] = std::from_chars(bare.data(), bare.data() + bare.size(), number);
  if (error == std::errc::result_out_of_range) fail("{} is out of range", bare);
  return error == std::errc() && end == bare.data() + bare.size() ? std::optional(number) : std::nullopt;
}

Value to_float(const Call& call) {
  const std::optional<double> number = as_real(call.self);
  return number ? Value::of_float(*number) : call.value(0, Value::of_float(0));
}

Value to_int(const Call& call) {
  if (call.self.is_integer()) return call.self.is(Type::kBool) ? Value::of_int(call.self.integer()) : call.self;
  if (call.self.is_string()) {
    const int64_t base = call.integer(1, 10);
    if (base < 2 || base > 36) fail("the base of an integer must be from 2 to 36");
    if (const auto number = parse_integer<int64_t>(bare_number(call.self.text(), base), static_cast<int>(base)))
      return Value::of_int(*number);
  }
  const std::optional<double> number = as_real(call.self);
  return number && std::isfinite(*number) ? truncate_to_int(*number) : call.value(0, Value::of_int(0));
}

Value absolute(const Call& call) {
  if (call.self.is_integer()) return call.self.integer() < 0 ? negate(call.self) : Value::of_int(call.self.integer());
  return Value::of_float(std::abs(call.self.real()));
}

// Rounds the exact binary value, halves to even, which scaling by a power of ten would not.
double round_to_decimals(double number, int decimals) {
  if (decimals < 0) return std::nearbyint(number / std::pow(10, -decimals)) * std::pow(10, -decimals);
  const std::string digits = fmt::format("{:.{}f}", number, decimals);
  std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return number;
}

Value round(const Call& call) {
  const int decimals = static_cast<int>(std::clamp<int64_t>(call.integer(0, 0), -308, 308));
  const Value method = call.value(1, Value::of_string("common"));
  const double number = call.self.real();
  if (method.view() == "common") {
    if (!call.self.is_integer()) return Value::of_float(round_to_decimals(number, decimals));
    return decimals >= 0 ? Value::of_int(call.self.integer()) : truncate_to_int(round_to_decimals(number, decimals));
  }
  if (method.view() != "ceil" && method.view() != "floor") fail("round's method must be common, ceil or floor");
  const double scale = std::pow(10, decimals);
  const double whole = method.view() == "ceil" ? std::ceil(number * scale) : std::floor(number * scale);
  return Value::of_float(truncate_to_int(whole).real() / scale);
}

Value attr(const Call& call) {
  const std::optional<Value> found = find_attribute(call.self, call[0].view());
  return found ? *found : Value::undefined(fmt::format("there is no attribute '{}'", call[0].view()));
}

constexpr Builtin kFilters[] = {
    {"trim", "chars",
     [](const Call& call) { return call.like_self(strip(str(call.self), call.text(0), Side::kBoth)); }},
    {"tojson", "ensure_ascii indent separators sort_keys", tojson},
    {"string", "", [](const Call& call) { return call.like_self(str(call.self)); }},
    {"default", "default_value boolean", with_default},
    {"d", "default_value boolean", with_default},
    {"safe", "", [](const Call& call) { return Value(str(call.self), Type::kMarkup); }},
    {"escape", "", escape},
    {"e", "", escape},
    {"forceescape", "", [](const Call& call) { return Value(escape_html(str(call.self)), Type::kMarkup); }},
    {"upper", "", case_filter<Case::kUpper>},
    {"lower", "", case_filter<Case::kLower>},
    {"capitalize", "", case_filter<Case::kCapitalized>},
    {"title", "", case_filter<Case::kWordTitle>},
    {"replace", "old new count", replace_filter},
    {"indent", "width first blank", indent},
    {"center", "width",
     [](const Call& call) { return call.like_self(pad(str(call.self), call.integer(0, 80), Text(" "), Side::kBoth)); }},
    {"format", "*", format},
    {"truncate", "length killwords end leeway", truncate},
    {"wordcount", "", count_words},
    {"int", "default base", to_int},
    {"float", "default", to_float},
    {"abs", "", absolute},
    {"round", "precision method", round},
    {"attr", "name", attr},
};

}  // namespace

std::span<const Builtin> value_filters() { return kFilters; }

}  // namespace quern::jinja
