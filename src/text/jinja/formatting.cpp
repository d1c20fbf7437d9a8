#include "text/jinja/formatting.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace quern::jinja {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr int kMaxWidth = 100'000;

struct Field {
  char fill = ' ';
  char align = 0;  // one of < > ^ =
  char sign = 0;   // + or space
  int width = 0;
  int precision = -1;
  char type = 0;
};

// Removes and returns the first character of `rest` if it is one of `choices`.
char take(std::string_view& rest, std::string_view choices) {
  if (rest.empty() || choices.find(rest[0]) == kNone) return 0;
  const char taken = rest[0];
  rest.remove_prefix(1);
  return taken;
}

int take_number(std::string_view& rest) {
  int number = 0;
  while (const char digit = take(rest, "0123456789")) {
    number = number * 10 + (digit - '0');
    if (number > kMaxWidth) fail("a number in a format is over the limit of {}", kMaxWidth);
  }
  return number;
}

void take_sizes_and_type(std::string_view& rest, Field& field, std::string_view types) {
  field.width = take_number(rest);
  if (take(rest, ".") != 0) field.precision = take_number(rest);
  field.type = take(rest, types);
}

Text align(const Text& text, int width, char fill, char alignment) {
  if (alignment != '^')
    return pad(text, width, Text(std::string(1, fill)), alignment == '<' ? Side::kRight : Side::kLeft);
  const auto length = static_cast<int64_t>(count_characters(text.view()));
  return align(align(text, static_cast<int>((width + length) / 2), fill, '>'), width, fill, '<');
}

std::string spell_magnitude(const Value& value, const Field& field) {
  const double size = std::abs(value.real());
  const int precision = field.precision < 0 ? 6 : field.precision;
  if (std::string_view("feg").find(field.type) != kNone)
    return fmt::format(fmt::runtime(std::string("{:.{}") + field.type + "}"), size, precision);
  if (field.type == 0 && value.is(Type::kFloat) && field.precision < 0) {
    return std::string(str(Value::of_float(size)).view());
  }
  if (!value.is_integer()) value.fail_expecting("an integer");
  const uint64_t whole = value.exact().magnitude();
  const char base = std::string_view("xXob").find(field.type) != kNone ? field.type : 'd';
  return fmt::format(fmt::runtime(std::string("{:0{}") + base + "}"), whole, std::max(field.precision, 1));
}

Text format_number(const Value& value, const Field& field) {
  const char sign = std::signbit(value.real()) && !std::isnan(value.real()) ? '-' : field.sign;
  const Text digits(spell_magnitude(value, field));
  Text result(std::string(sign == 0 ? 0 : 1, sign));
  if (field.align == '=') {
    result.append(align(digits, field.width - static_cast<int>(result.size()), field.fill, '>'));
    return result;
  }
  result.append(digits);
  return align(result, field.width, field.fill, field.align);
}

Text format_text(const Text& text, const Field& field, char alignment) {
  const size_t end = field.precision < 0 ? text.size() : character_offset(text.view(), field.precision);
  return align(text.part(0, end), field.width, field.fill, alignment);
}

Text format_percent_field(std::string_view& rest, const Value& value) {
  Field field;
  while (const char flag = take(rest, "-+ 0")) {
    if (flag == '-') field.align = '<';
    if (flag == '0' && field.align == 0) field.align = '=';
    if (flag == '+' || (flag == ' ' && field.sign == 0)) field.sign = flag;
  }
  take_sizes_and_type(rest, field, "srdixXofeg");
  if (field.type == 0) fail("unsupported % format at '{}'", rest.substr(0, character_offset(rest, 10)));
  if (field.type == 's' || field.type == 'r') {
    return format_text(field.type == 's' ? str(value) : repr(value), field, field.align == '<' ? '<' : '>');
  }
  if (field.align == '=') field.fill = '0';
  const bool whole = (field.type == 'd' || field.type == 'i') && value.is(Type::kFloat);
  return format_number(whole ? truncate_to_int(value.real()) : value, field);
}

Text format_by_spec(const Value& value, const std::string_view spec) {
  if (spec.empty()) return str(value);
  std::string_view rest = spec;
  Field field;
  const bool has_fill = rest.size() > 1 && std::string_view("<>^=").find(rest[1]) != kNone;
  if (has_fill) field.fill = take(rest, rest.substr(0, 1));
  field.align = take(rest, "<>^=");
  field.sign = take(rest, "+ ");
  if (take(rest, "0") != 0) {
    if (!has_fill) field.fill = '0';
    if (field.align == 0 && value.is_number()) field.align = '=';
  }
  take_sizes_and_type(rest, field, value.is_number() ? "dxXobfeg" : "s");
  if (!rest.empty()) fail("unsupported format '{}' for a value of type {}", spec, value.type_name());
  if (value.is_number()) return format_number(value, field);
  return format_text(value.text(), field, field.align == 0 ? '<' : field.align);
}

const Value& find_argument(std::string_view name, const Arguments& arguments, size_t& next) {
  for (const auto& [key, value] : arguments.named) {
    Budget::spend();
    if (key == name) return value;
  }
  std::string_view rest = name;
  const size_t index = name.empty() ? next++ : take_number(rest);
  if (!rest.empty() || index >= arguments.positional.size()) fail("format has no argument for '{{{}}}'", name);
  return arguments.positional[index];
}

Text format_braces_field(std::string_view field, const Arguments& arguments, size_t& next) {
  const size_t name_end = std::min(field.find_first_of("!:"), field.size());
  Value value = find_argument(field.substr(0, name_end), arguments, next);
  std::string_view rest = field.substr(name_end);
  if (rest.starts_with("!r") || rest.starts_with("!s")) {
    value = Value(rest[1] == 'r' ? repr(value) : str(value));
    rest.remove_prefix(2);
  }
  if (!rest.empty() && take(rest, ":") == 0) fail("unsupported format '{{{}}}'", field);
  return format_by_spec(value, rest);
}

}  // namespace

Text format_percent(const Text& pattern, const Value& values) {
  const Items positional = values.is(Type::kTuple) ? iterate(values) : Items{values};
  size_t used = 0;
  Text out;
  for (size_t at = 0; at < pattern.size();) {
    const size_t percent = std::min(pattern.view().find('%', at), pattern.size());
    out.append(pattern, at, percent);
    if (percent == pattern.size()) break;
    std::string_view rest = pattern.view().substr(percent + 1);
    if (take(rest, "%") != 0) {
      out.append(pattern, percent, percent + 1);
    } else if (const size_t close = rest.starts_with('(') ? rest.find(')') : kNone; close != kNone) {
      const Value* value = find_entry(values.entries(), rest.substr(1, close - 1));
      if (value == nullptr) fail("format has no argument for '%{}'", rest.substr(0, close + 1));
      rest.remove_prefix(close + 1);
      out.append(format_percent_field(rest, *value));
    } else {
      if (used == positional.size()) fail("too few values for a % format");
      out.append(format_percent_field(rest, positional[used++]));
    }
    at = pattern.size() - rest.size();
    Budget::spend_on_scan(at - percent);
  }
  // Python lets a lone value go unused if it could have been meant for lookups by name.
  const bool may_be_unused =
      values.is(Type::kDict) || values.is(Type::kList) || values.is(Type::kRange) || values.is_undefined();
  if (used < positional.size() && !may_be_unused) fail("too many values for a % format");
  return out;
}

Text format_braces(const Text& pattern, const Arguments& arguments) {
  const std::string_view view = pattern.view();
  Budget::spend_on_scan(view.size());
  size_t next = 0;
  Text out;
  for (size_t at = 0; at < view.size();) {
    const size_t brace = std::min(view.find_first_of("{}", at), view.size());
    out.append(pattern, at, brace);
    if (brace == view.size()) break;
    if (brace + 1 < view.size() && view[brace + 1] == view[brace]) {
      out.append(pattern, brace, brace + 1);
      at = brace + 2;
      continue;
    }
    const size_t close = view.find('}', brace);
    if (close == brace || close == kNone) fail("a format has a '{}' without its partner", view[brace]);
    out.append(format_braces_field(view.substr(brace + 1, close - brace - 1), arguments, next));
    at = close + 1;
  }
  return out;
}

}  // namespace quern::jinja
