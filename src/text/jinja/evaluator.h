#pragma once

#include "text/jinja/scope.h"
#include "text/jinja/syntax.h"

namespace quern::jinja {

// Computes expressions.
class Evaluator {
 public:
  Value evaluate(const Expression& expression, const Scope& scope);

  // A call with further arguments besides those written.
  Value call(const Expression& expression, const Scope& scope, Arguments further);

  // The line being run. An error leaves it where the error arose.
  int line = 1;

 private:
  Value compute(const Expression& expression, const Scope& scope);
  Items evaluate_operands(const Expression& expression, const Scope& scope);
  Arguments evaluate_arguments(const Expression& call, const Scope& scope, Arguments arguments = {});
  std::optional<Value> change_list(const Expression& call, const Scope& scope);
  Value compare(const Expression& chain, const Scope& scope);
};

}  // namespace quern::jinja
