#include "text/jinja/evaluator.h"

#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/objects.h"

namespace quern::jinja {
namespace {

using enum Expression::Kind;

Value look_up(std::string_view name, const Scope& scope) {
  const Value* found = scope.find(name);
  return found != nullptr ? *found : Value::undefined(fmt::format("'{}' is undefined", name));
}

Value dictionary_of(const Items& keys_and_values) {
  Entries entries;
  for (size_t i = 0; i < keys_and_values.size(); i += 2) set_entry(entries, keys_and_values[i], keys_and_values[i + 1]);
  return Value(std::move(entries));
}

void add_named(Arguments& arguments, std::string_view name, Value value) {
  Budget::spend_on_scan((arguments.named.size() + 1) * (8 + name.size()));
  for (const auto& earlier : arguments.named) {
    if (earlier.first == name) fail("the argument '{}' is given twice", name);
  }
  arguments.named.emplace_back(name, std::move(value));
}

}  // namespace

Value Evaluator::evaluate(const Expression& expression, const Scope& scope) {
  const Budget::Level level;
  const int outer = std::exchange(line, expression.line);
  Value value = compute(expression, scope);
  line = outer;
  return value;
}

Value Evaluator::compute(const Expression& expression, const Scope& scope) {
  if (expression.kind == kLiteral) return expression.value;
  if (expression.kind == kName) return look_up(expression.name(), scope);
  if (expression.kind == kList) return Value(evaluate_operands(expression, scope));
  if (expression.kind == kTuple) return Value(evaluate_operands(expression, scope), Type::kTuple);
  if (expression.kind == kDict) return dictionary_of(evaluate_operands(expression, scope));
  if (expression.kind == kCall) return call(expression, scope, {});
  if (expression.kind == kComparison) return compare(expression, scope);

  const auto operand = [&](size_t index) { return evaluate(expression.operands[index], scope); };
  Value first = operand(0);
  switch (expression.kind) {
    case kAttribute: return get_attribute(first, expression.value);
    case kItem: return get_item(first, operand(1));
    case kSlice: {
      const Value bounds[] = {operand(1), operand(2), operand(3)};
      return get_slice(first, bounds[0], bounds[1], bounds[2]);
    }
    case kFilter: return apply_filter(expression.name(), first, evaluate_arguments(expression, scope));
    case kTest: return Value::of_bool(apply_test(expression.name(), first, evaluate_arguments(expression, scope)));
    case kNot: return Value::of_bool(!first.truth());
    case kMinus: return negate(first);
    case kPlus: return negate(negate(first));
    case kAnd: return first.truth() ? operand(1) : first;
    case kOr: return first.truth() ? first : operand(1);
    case kArithmetic: return apply(expression.operators[0], first, operand(1));
    case kChoice:
      if (first.truth()) return operand(1);
      return expression.operands.size() > 2 ? operand(2) : Value::undefined("an 'if' without 'else' gave no value");
    default: return first;  // an argument; evaluate_arguments names or spreads it
  }
}

Items Evaluator::evaluate_operands(const Expression& expression, const Scope& scope) {
  Items values;
  for (const Expression& operand : expression.operands) values.push_back(evaluate(operand, scope));
  return values;
}

Arguments Evaluator::evaluate_arguments(const Expression& call, const Scope& scope, Arguments arguments) {
  for (const Expression& argument : std::span(call.operands).subspan(1)) {
    Value value = evaluate(argument, scope);
    if (argument.kind == kNamed) {
      add_named(arguments, argument.name(), std::move(value));
    } else if (argument.kind == kSpreadNamed) {
      for (const auto& [name, item] : value.entries()) add_named(arguments, name.view(), item);
    } else if (argument.kind == kSpread) {
      for (Value& item : iterate(value)) arguments.positional.push_back(std::move(item));
      Budget::check_room(arguments.positional.size() * sizeof(Value));
    } else {
      arguments.positional.push_back(std::move(value));
    }
  }
  return arguments;
}

Value Evaluator::call(const Expression& expression, const Scope& scope, Arguments further) {
  if (std::optional<Value> result = change_list(expression, scope)) return std::move(*result);
  const Value function = evaluate(expression.operands[0], scope);
  const Arguments arguments = evaluate_arguments(expression, scope, std::move(further));
  return function.object().call(arguments);
}

// Kimi's templates keep a queue with `space.list.append(x)` and `space.list.pop(0)`. Lists never change, so the
// namespace gets a new one.
std::optional<Value> Evaluator::change_list(const Expression& call, const Scope& scope) {
  const Expression& method = call.operands[0];
  if (method.kind != kAttribute || (method.value.view() != "append" && method.value.view() != "pop"))
    return std::nullopt;
  const Expression& member = method.operands[0];
  if (member.kind != kAttribute || member.operands[0].kind != kName) return std::nullopt;
  const Value owner = evaluate(member.operands[0], scope);
  auto* space = owner.is(Type::kObject) ? dynamic_cast<Namespace*>(&owner.object()) : nullptr;
  if (space == nullptr || !get_attribute(owner, member.value).is(Type::kList)) return std::nullopt;

  const Items given = evaluate_arguments(call, scope).positional;
  const bool appends = method.value.view() == "append";
  if (given.size() > 1 || (appends && given.empty())) fail("'{}' takes one argument", method.value.view());
  Items items = iterate(get_attribute(owner, member.value));
  Value result;
  if (appends) {
    items.push_back(given[0]);
  } else {
    int64_t index = given.empty() ? -1 : given[0].integer();
    if (index < 0) index += std::ssize(items);
    if (index < 0 || index >= std::ssize(items)) fail("the list has no such item to pop");
    result = items[index];
    items.erase(items.begin() + index);
  }
  space->set(member.value, Value(std::move(items)));
  return result;
}

Value Evaluator::compare(const Expression& chain, const Scope& scope) {
  Value left = evaluate(chain.operands[0], scope);
  for (size_t i = 0; i < chain.operators.size(); ++i) {
    Value right = evaluate(chain.operands[i + 1], scope);
    if (!apply(chain.operators[i], left, right).truth()) return Value::of_bool(false);
    left = std::move(right);
  }
  return Value::of_bool(true);
}

}  // namespace quern::jinja
