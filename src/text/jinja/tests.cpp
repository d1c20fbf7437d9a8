// What may follow `is`.
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace quern::jinja {
namespace {

template <Type... types>
Value has_type(const Call& call) {
  return Value::of_bool((call.self.is(types) || ...));
}

template <Operator op>
Value compares(const Call& call) {
  return apply(op, call.self, call[0]);
}

Value leaves_remainder(const Value& number, const Value& divisor, int64_t remainder) {
  return Value::of_bool(equal(apply(Operator::kModulo, number, divisor), Value::of_int(remainder)));
}

Value is_callable(const Call& call) {
  return Value::of_bool(call.self.is_undefined() || (call.self.is(Type::kObject) && call.self.object().is_callable()));
}

Value is_filter(const Call& call) {
  return Value::of_bool(call.self.is_string() && (find_builtin(value_filters(), call.self.view()) != nullptr ||
                                                  find_builtin(list_filters(), call.self.view()) != nullptr));
}

Value is_test(const Call& call) {
  return Value::of_bool(call.self.is_string() && find_builtin(tests(), call.self.view()) != nullptr);
}

using enum Type;
using enum Operator;

constexpr Builtin kTests[] = {
    {"defined", "", [](const Call& call) { return Value::of_bool(!call.self.is_undefined()); }},
    {"undefined", "", has_type<kUndefined>},
    {"none", "", has_type<kNone>},
    {"string", "", has_type<kString, kMarkup>},
    {"mapping", "", has_type<kDict>},
    {"boolean", "", has_type<kBool>},
    {"integer", "", has_type<kInt, kLargeInt>},
    {"float", "", has_type<kFloat>},
    {"number", "", has_type<kBool, kInt, kLargeInt, kFloat>},
    {"escaped", "", has_type<kMarkup>},
    // jinja2 asks only for a length and a subscript, which even an undefined value has.
    {"sequence", "", has_type<kUndefined, kString, kMarkup, kList, kTuple, kRange, kDict>},
    {"iterable", "", [](const Call& call) { return Value::of_bool(call.self.is_iterable()); }},
    {"callable", "", is_callable},
    {"filter", "", is_filter},
    {"test", "", is_test},
    {"true", "", [](const Call& call) { return Value::of_bool(call.self.is(kBool) && call.self.truth()); }},
    {"false", "", [](const Call& call) { return Value::of_bool(call.self.is(kBool) && !call.self.truth()); }},
    {"lower", "", [](const Call& call) { return Value::of_bool(is_lower(str(call.self).view())); }},
    {"upper", "", [](const Call& call) { return Value::of_bool(is_upper(str(call.self).view())); }},
    {"odd", "", [](const Call& call) { return leaves_remainder(call.self, Value::of_int(2), 1); }},
    {"even", "", [](const Call& call) { return leaves_remainder(call.self, Value::of_int(2), 0); }},
    {"divisibleby", "num", [](const Call& call) { return leaves_remainder(call.self, call[0], 0); }},
    {"sameas", "other", [](const Call& call) { return Value::of_bool(call.self.is_same_as(call[0])); }},
    {"in", "seq", compares<kIn>},
    {"==", "other", compares<kEqual>},
    {"eq", "other", compares<kEqual>},
    {"equalto", "other", compares<kEqual>},
    {"!=", "other", compares<kNotEqual>},
    {"ne", "other", compares<kNotEqual>},
    {"<", "other", compares<kLess>},
    {"lt", "other", compares<kLess>},
    {"lessthan", "other", compares<kLess>},
    {"<=", "other", compares<kLessOrEqual>},
    {"le", "other", compares<kLessOrEqual>},
    {">", "other", compares<kGreater>},
    {"gt", "other", compares<kGreater>},
    {"greaterthan", "other", compares<kGreater>},
    {">=", "other", compares<kGreaterOrEqual>},
    {"ge", "other", compares<kGreaterOrEqual>},
};

}  // namespace

std::span<const Builtin> tests() { return kTests; }

}  // namespace quern::jinja
