#pragma once

#include "text/jinja/syntax.h"
#include "text/jinja/token_stream.h"

namespace quern::jinja {

// Recursive descent with jinja2's precedence, which is not quite Python's.
class ExpressionParser {
 public:
  explicit ExpressionParser(TokenStream& tokens) : tokens_(tokens) {}

  Expression expression();

  // Expressions with commas between them make a tuple. In `plain_tuple`, an `if` ends the expression.
  Expression tuple() { return tuple_of(&ExpressionParser::expression); }
  Expression plain_tuple() { return tuple_of(&ExpressionParser::disjunction); }

  // What may be assigned to.
  Expression target() { return tuple_of(&ExpressionParser::single_target); }

  // Filters on a block's output. If `bar_implied`, the first has no bar before it.
  Expression block_filters(bool bar_implied);

 private:
  using Rule = Expression (ExpressionParser::*)();

  Expression tuple_of(Rule rule);
  Expression single_target();
  Expression disjunction();
  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression arithmetic(int level);
  Expression unary();
  Expression primary();
  Expression literal();
  Expression collection(Expression::Kind kind, std::string_view closing);
  Expression postfixes(Expression subject);
  Expression subscript(Expression owner);
  Expression filters_and_tests(Expression subject);
  Expression filter(Expression subject);
  Expression test(Expression subject);
  void add_arguments(Expression& call);
  Expression argument();
  std::optional<Operator> take_comparison();

  // A node on the current line.
  template <class... Operands>
  Expression make(Expression::Kind kind, Operands... operands) const;

  TokenStream& tokens_;
};

}  // namespace quern::jinja
