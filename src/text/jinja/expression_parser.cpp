#include "text/jinja/expression_parser.h"

namespace quern::jinja {
namespace {

using enum Expression::Kind;
using enum Operator;

// From the loosest to the tightest. All of them group from the left, even the power.
constexpr std::pair<Operator, int> kLevels[] = {{kAdd, 0},    {kSubtract, 0},    {kConcatenate, 1}, {kMultiply, 2},
                                                {kDivide, 2}, {kFloorDivide, 2}, {kModulo, 2},      {kPower, 3}};
constexpr int kTightestLevel = 3;

// A long chain is parsed by a loop, but evaluated and destroyed by recursion.
void add_operand(Expression& parent, Expression&& operand) {
  if (operand.height >= kMaxExpressionHeight) {
    fail_at(parent.line, fmt::format("an expression is longer than the limit of {} operations", kMaxExpressionHeight));
  }
  parent.height = std::max(parent.height, operand.height + 1);
  parent.operands.push_back(std::move(operand));
}

Expression with_value(Expression node, Value value) {
  node.value = std::move(value);
  return node;
}

Expression with_name(Expression node, std::string_view name) {
  return with_value(std::move(node), Value::of_string(name));
}

std::optional<Value> constant_named(std::string_view name) {
  if (name == "true" || name == "True") return Value::of_bool(true);
  if (name == "false" || name == "False") return Value::of_bool(false);
  if (name == "none" || name == "None") return Value();
  return std::nullopt;
}

}  // namespace

template <class... Operands>
Expression ExpressionParser::make(Expression::Kind kind, Operands... operands) const {
  Expression node{.kind = kind, .line = tokens_.line()};
  (add_operand(node, std::move(operands)), ...);
  return node;
}

Expression ExpressionParser::tuple_of(Rule rule) {
  Expression first = (this->*rule)();
  if (!tokens_.at(",")) return first;
  Expression all = make(kTuple, std::move(first));
  while (tokens_.take(",") && !tokens_.at("}}") && !tokens_.at("%}") && !tokens_.at(")") && !tokens_.at("in")) {
    add_operand(all, (this->*rule)());
  }
  return all;
}

Expression ExpressionParser::single_target() {
  const TokenStream::Nesting nesting(tokens_);
  if (tokens_.take("(")) {
    Expression inner = target();
    tokens_.expect(")");
    return inner;
  }
  if (constant_named(tokens_.peek().spelling)) tokens_.fail_expecting("a variable");
  Expression variable = make(kName);
  variable.value = Value::of_string(tokens_.expect_name());
  if (!tokens_.take(".")) return variable;
  return with_name(make(kAttribute, std::move(variable)), tokens_.expect_name());
}

Expression ExpressionParser::expression() {
  Expression result = disjunction();
  while (tokens_.take("if")) {
    const TokenStream::Nesting nesting(tokens_);
    result = make(kChoice, disjunction(), std::move(result));
    if (tokens_.take("else")) add_operand(result, expression());
  }
  return result;
}

Expression ExpressionParser::disjunction() {
  Expression result = conjunction();
  while (tokens_.take("or")) result = make(kOr, std::move(result), conjunction());
  return result;
}

Expression ExpressionParser::conjunction() {
  Expression result = negation();
  while (tokens_.take("and")) result = make(kAnd, std::move(result), negation());
  return result;
}

Expression ExpressionParser::negation() {
  if (!tokens_.take("not")) return comparison();
  const TokenStream::Nesting nesting(tokens_);
  return make(kNot, negation());
}

std::optional<Operator> ExpressionParser::take_comparison() {
  for (const Operator op : {kEqual, kNotEqual, kLess, kLessOrEqual, kGreater, kGreaterOrEqual, kIn}) {
    if (tokens_.take(spelling(op))) return op;
  }
  if (!tokens_.take("not")) return std::nullopt;
  tokens_.expect("in");
  return kNotIn;
}

Expression ExpressionParser::comparison() {
  Expression first = arithmetic(0);
  std::optional<Operator> op = take_comparison();
  if (!op) return first;
  Expression chain = make(kComparison, std::move(first));
  for (; op; op = take_comparison()) {
    chain.operators.push_back(*op);
    add_operand(chain, arithmetic(0));
  }
  return chain;
}

Expression ExpressionParser::arithmetic(int level) {
  if (level > kTightestLevel) return filters_and_tests(unary());
  Expression result = arithmetic(level + 1);
  const auto is_next = [&](const auto& entry) { return entry.second == level && tokens_.at(spelling(entry.first)); };
  for (;;) {
    const auto* found = std::ranges::find_if(kLevels, is_next);
    if (found == std::end(kLevels)) return result;
    result = make(kArithmetic, std::move(result));
    result.operators = {found->first};
    tokens_.next();
    add_operand(result, arithmetic(level + 1));
  }
}

Expression ExpressionParser::unary() {
  if (!tokens_.at("-") && !tokens_.at("+")) return postfixes(primary());
  const TokenStream::Nesting nesting(tokens_);
  const Expression::Kind kind = tokens_.next().spelling == "-" ? kMinus : kPlus;
  return make(kind, unary());
}

Expression ExpressionParser::primary() {
  if (tokens_.at(Token::Kind::kLiteral)) return literal();
  if (tokens_.at(Token::Kind::kName)) {
    const std::optional<Value> constant = constant_named(tokens_.peek().spelling);
    Expression node = make(constant ? kLiteral : kName);
    node.value = constant.value_or(Value::of_string(tokens_.next().spelling));
    return node;
  }
  const TokenStream::Nesting nesting(tokens_);
  if (tokens_.take("[")) return collection(kList, "]");
  if (tokens_.take("{")) return collection(kDict, "}");
  if (!tokens_.take("(")) tokens_.fail_expecting("a value");
  Expression inner = tokens_.at(")") ? make(kTuple) : tuple();
  tokens_.expect(")");
  return inner;
}

// Strings that follow each other are one string.
Expression ExpressionParser::literal() {
  Expression node = make(kLiteral);
  node.value = tokens_.next().value;
  if (!node.value.is_string()) return node;
  Text text = node.value.text();
  while (tokens_.at(Token::Kind::kLiteral) && tokens_.peek().value.is_string())
    text.append(tokens_.next().value.text());
  return with_value(std::move(node), Value(std::move(text)));
}

Expression ExpressionParser::collection(Expression::Kind kind, std::string_view closing) {
  Expression node = make(kind);
  while (!tokens_.take(closing)) {
    add_operand(node, expression());
    if (kind == kDict) {
      tokens_.expect(":");
      add_operand(node, expression());
    }
    if (!tokens_.at(closing)) tokens_.expect(",");
  }
  return node;
}

Expression ExpressionParser::postfixes(Expression subject) {
  for (;;) {
    if (tokens_.take("[")) {
      subject = subscript(std::move(subject));
    } else if (tokens_.at("(")) {
      subject = make(kCall, std::move(subject));
      add_arguments(subject);
    } else if (!tokens_.take(".")) {
      return subject;
    } else if (tokens_.peek().value.is_integer()) {
      subject = make(kItem, std::move(subject), literal());
    } else {
      subject = with_name(make(kAttribute, std::move(subject)), tokens_.expect_name());
    }
  }
}

Expression ExpressionParser::subscript(Expression owner) {
  const TokenStream::Nesting nesting(tokens_);
  const auto bound = [&] { return tokens_.at(":") || tokens_.at("]") ? make(kLiteral) : expression(); };
  Expression node = make(kItem, std::move(owner));
  add_operand(node, tokens_.at(":") ? make(kLiteral) : tuple());
  if (tokens_.take(":")) {
    node.kind = kSlice;
    add_operand(node, bound());
    add_operand(node, tokens_.take(":") ? bound() : make(kLiteral));
  }
  tokens_.expect("]");
  return node;
}

Expression ExpressionParser::filters_and_tests(Expression subject) {
  for (;;) {
    if (tokens_.take("|")) {
      subject = filter(std::move(subject));
    } else if (tokens_.take("is")) {
      subject = tokens_.take("not") ? make(kNot, test(std::move(subject))) : test(std::move(subject));
    } else if (tokens_.at("(")) {
      subject = make(kCall, std::move(subject));
      add_arguments(subject);
    } else {
      return subject;
    }
  }
}

Expression ExpressionParser::block_filters(bool bar_implied) {
  Expression result = with_name(make(kName), kCapturedName);
  if (bar_implied) result = filter(std::move(result));
  while (tokens_.take("|")) result = filter(std::move(result));
  return result;
}

Expression ExpressionParser::filter(Expression subject) {
  Expression node = make(kFilter, std::move(subject));
  node.value = Value::of_string(tokens_.expect_name());
  if (tokens_.at("(")) add_arguments(node);
  return node;
}

Expression ExpressionParser::test(Expression subject) {
  Expression node = make(kTest, std::move(subject));
  node.value = Value::of_string(tokens_.expect_name());
  const bool at_word = tokens_.at(Token::Kind::kName) && !tokens_.at("else") && !tokens_.at("or") && !tokens_.at("and");
  if (tokens_.at("(")) {
    add_arguments(node);
  } else if (at_word || tokens_.at(Token::Kind::kLiteral) || tokens_.at("[") || tokens_.at("{")) {
    add_operand(node, postfixes(primary()));  // one argument needs no brackets
  }
  return node;
}

void ExpressionParser::add_arguments(Expression& call) {
  const TokenStream::Nesting nesting(tokens_);
  tokens_.expect("(");
  bool named = false;
  while (!tokens_.take(")")) {
    Expression next = argument();
    const bool is_named = next.kind == kNamed || next.kind == kSpreadNamed;
    if (named && !is_named && next.kind != kSpread)
      fail_at(next.line, "an argument without a name follows a named one");
    named = named || is_named;
    add_operand(call, std::move(next));
    if (!tokens_.at(")")) tokens_.expect(",");
  }
}

Expression ExpressionParser::argument() {
  if (tokens_.take("*")) return make(kSpread, expression());
  if (tokens_.take("**")) return make(kSpreadNamed, expression());
  if (tokens_.peek(1).spelling != "=") return expression();
  const std::string& name = tokens_.expect_name();
  tokens_.expect("=");
  return with_name(make(kNamed, expression()), name);
}

}  // namespace quern::jinja
