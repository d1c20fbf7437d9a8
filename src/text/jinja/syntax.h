// A parsed template.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "text/jinja/operators.h"
#include "text/jinja/value.h"

namespace quern::jinja {

struct Expression {
  // The comments list the operands.
  enum class Kind : uint8_t {
    kLiteral,
    kName,
    kList,
    kTuple,
    kDict,       // key, value, key, value...
    kAttribute,  // owner
    kItem,       // owner, key
    kSlice,      // owner, start, stop, step
    kCall,       // function, arguments...
    kFilter,     // subject, arguments...
    kTest,       // subject, arguments...
    kNot,
    kMinus,
    kPlus,
    kAnd,
    kOr,
    kArithmetic,
    kComparison,  // two or more, as in a < b < c
    kChoice,      // condition, value, and perhaps the value after `else`

    // Only as arguments:
    kNamed,
    kSpread,       // *list
    kSpreadNamed,  // **dictionary
  };

  Kind kind = Kind::kLiteral;
  int line = 0;
  int height = 1;
  Value value;  // a literal, or the name of a variable, attribute, filter, test or argument
  std::vector<Expression> operands;
  std::vector<Operator> operators;  // those between the operands

  std::string_view name() const { return value.view(); }
};

struct Statement;
using Block = std::vector<Statement>;

// The variable through which a block's output reaches its filters. No template can spell it.
inline constexpr std::string_view kCapturedName = "(captured)";

struct Signature {
  struct Parameter {
    std::string name;
    std::optional<Expression> usual;
  };

  std::string name;
  std::vector<Parameter> parameters;

  // A macro accepts each of these only if its body mentions it.
  bool uses_varargs = false;
  bool uses_kwargs = false;
  bool uses_caller = false;
};

struct Statement {
  // The comments list the expressions, then the blocks. A target is a name, a namespace's attribute or a tuple.
  enum class Kind : uint8_t {
    kPrint,        // value
    kIf,           // conditions; a block for each, and perhaps one for `else`
    kFor,          // target, items, and perhaps a condition; body, and perhaps `else`
    kSet,          // target, value
    kSetBlock,     // target, filters; body
    kFilterBlock,  // filters; body
    kWith,         // target, value, target, value...; body
    kMacro,        // none; body
    kCallBlock,    // call; the body of `caller`
    kBreak,
    kContinue,
  };

  Kind kind = Kind::kPrint;
  int line = 0;
  std::vector<Expression> expressions;
  std::vector<Block> blocks;
  Signature signature;     // of a macro or a caller
  bool recursive = false;  // of a loop
};

}  // namespace quern::jinja
