#include "text/jinja/template.h"

#include <algorithm>
#include <span>

#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/evaluator.h"
#include "text/jinja/globals.h"
#include "text/jinja/lexer.h"
#include "text/jinja/loop.h"
#include "text/jinja/parser.h"
#include "text/jinja/printing.h"

namespace quern::jinja {
namespace {

using enum Statement::Kind;

enum class Flow { kOnward, kOutOfLoop, kToNextItem };

class Output {
 public:
  void print(const Value& value) {
    append_str(text_, value);
    memory_.grow_to(text_.footprint());
  }

  Value take() { return Value(std::move(text_)); }

 private:
  Text text_;
  Budget::Memory memory_{0};
};

// Runs statements, for one rendering.
class Renderer {
 public:
  MarkedText render(const Block& body, const Entries& variables) {
    try {
      Scope scope(nullptr);
      define_globals(scope, cells_);
      for (const auto& [name, value] : variables) scope.set(name.view(), value);
      Output out;
      run(body, scope, out);
      return out.take().text().marked();
    } catch (const Error& error) {
      fail_at(evaluator_.line, error.what());
    }
  }

 private:
  Value evaluate(const Expression& expression, const Scope& scope) { return evaluator_.evaluate(expression, scope); }

  Flow run(const Block& block, Scope& scope, Output& out) {
    const Budget::Level level;
    const int outer = evaluator_.line;
    Flow flow = Flow::kOnward;
    for (size_t i = 0; i < block.size() && flow == Flow::kOnward; ++i) {
      evaluator_.line = block[i].line;
      flow = run(block[i], scope, out);
    }
    evaluator_.line = outer;
    return flow;
  }

  Flow run(const Statement& statement, Scope& scope, Output& out) {
    const auto& expressions = statement.expressions;
    switch (statement.kind) {
      case kPrint: out.print(evaluate(expressions[0], scope)); break;
      case kSet: assign(expressions[0], evaluate(expressions[1], scope), scope); break;
      case kMacro: scope.set(statement.signature.name, make_macro(statement, scope)); break;
      case kCallBlock:
        out.print(evaluator_.call(expressions[0], scope, {.named = {{"caller", make_macro(statement, scope)}}}));
        break;
      case kIf: return run_if(statement, scope, out);
      case kFor: return run_for(statement, evaluate(expressions[1], scope), 0, scope, out);
      case kSetBlock:
      case kFilterBlock: return run_captured(statement, scope, out);
      case kWith: return run_with(statement, scope, out);
      case kBreak: return Flow::kOutOfLoop;
      case kContinue: return Flow::kToNextItem;
    }
    return Flow::kOnward;
  }

  void assign(const Expression& target, const Value& value, Scope& scope) {
    if (target.kind == Expression::Kind::kName) return scope.set(target.name(), value);
    if (target.kind == Expression::Kind::kAttribute) {
      const Value owner = evaluate(target.operands[0], scope);
      auto* space = owner.is(Type::kObject) ? dynamic_cast<Namespace*>(&owner.object()) : nullptr;
      if (space == nullptr) owner.fail_expecting("a namespace to assign to");
      return space->set(target.value, value);
    }
    const Items items = iterate(value);
    const size_t wanted = target.operands.size();
    if (items.size() != wanted) fail("expected {} values to unpack, but found {}", wanted, items.size());
    for (size_t i = 0; i < wanted; ++i) assign(target.operands[i], items[i], scope);
  }

  Flow run_if(const Statement& statement, Scope& scope, Output& out) {
    size_t chosen = 0;
    while (chosen < statement.expressions.size() && !evaluate(statement.expressions[chosen], scope).truth()) ++chosen;
    return chosen < statement.blocks.size() ? run(statement.blocks[chosen], scope, out) : Flow::kOnward;
  }

  Flow run_for(const Statement& statement, const Value& items, int level, const Scope& scope, Output& out) {
    const Expression& target = statement.expressions[0];
    const auto hooks = std::make_shared<Loop::Hooks>();
    if (statement.expressions.size() > 2) {
      hooks->accepts = [&](const Value& item) {
        Scope inner(&scope);
        assign(target, item, inner);
        return evaluate(statement.expressions[2], inner).truth();
      };
    }
    if (statement.recursive) {
      hooks->recurses = [&](const Value& children) {
        Output nested;
        run_for(statement, children, level + 1, scope, nested);
        return nested.take();
      };
    }

    const auto loop = std::make_shared<Loop>(iterate(items), level, hooks, cells_);
    bool completed_one = false;  // jinja2 runs `else` unless some pass reached the end of the body
    while (const std::optional<Value> item = loop->advance()) {
      Scope inner(&scope);
      inner.set("loop", Value(loop));
      assign(target, *item, inner);
      const Flow flow = run(statement.blocks[0], inner, out);
      if (flow == Flow::kOutOfLoop) break;
      completed_one = completed_one || flow == Flow::kOnward;
    }
    if (completed_one || statement.blocks.size() < 2) return Flow::kOnward;
    Scope inner(&scope);
    return run(statement.blocks[1], inner, out);
  }

  Flow run_captured(const Statement& statement, Scope& scope, Output& out) {
    Scope inner(&scope);
    Output captured;
    if (const Flow flow = run(statement.blocks[0], inner, captured); flow != Flow::kOnward) return flow;
    inner.set(kCapturedName, captured.take());
    const Value filtered = evaluate(statement.expressions.back(), inner);
    if (statement.kind == kSetBlock) {
      assign(statement.expressions[0], filtered, scope);
    } else {
      out.print(filtered);
    }
    return Flow::kOnward;
  }

  Flow run_with(const Statement& statement, const Scope& scope, Output& out) {
    Scope inner(&scope);
    for (size_t i = 0; i < statement.expressions.size(); i += 2) {
      assign(statement.expressions[i], evaluate(statement.expressions[i + 1], scope), inner);
    }
    return run(statement.blocks[0], inner, out);
  }

  Value make_macro(const Statement& definition, Scope& scope) {
    return make_function([this, &definition, home = scope.handle()](const Arguments& arguments) {
      const auto outer = home.lock();
      if (!outer) fail("'{}' is called after the block that defined it has ended", definition.signature.name);
      Scope inner(*outer);
      bind(definition.signature, arguments, inner);
      Output out;
      run(definition.blocks[0], inner, out);
      return out.take();
    });
  }

  void bind(const Signature& signature, const Arguments& arguments, Scope& scope) {
    const auto& parameters = signature.parameters;
    Entries unused;
    for (const auto& [name, value] : arguments.named) unused.emplace_back(Value::of_string(name), value);
    const auto bind_named = [&](std::string_view name) {
      Budget::spend(unused.size());
      const auto found = std::ranges::find(unused, name, [](const auto& entry) { return entry.first.view(); });
      const bool given = found != unused.end();
      scope.set(name, given ? found->second : Value::undefined(fmt::format("'{}' was not passed", name)));
      if (given) unused.erase(found);
      return given;
    };

    const size_t by_position = std::min(parameters.size(), arguments.positional.size());
    std::vector<const Signature::Parameter*> defaulted;
    for (size_t i = 0; i < parameters.size(); ++i) {
      if (i < by_position) {
        scope.set(parameters[i].name, arguments.positional[i]);
      } else if (!bind_named(parameters[i].name) && parameters[i].usual) {
        defaulted.push_back(&parameters[i]);
      }
    }
    if (signature.uses_caller) bind_named("caller");

    if (signature.uses_varargs) {
      const auto rest = std::span(arguments.positional).subspan(by_position);
      scope.set("varargs", Value(Items(rest.begin(), rest.end()), Type::kTuple));
    } else if (arguments.positional.size() > by_position) {
      fail("'{}' takes at most {} arguments", signature.name, parameters.size());
    }
    if (signature.uses_kwargs) {
      scope.set("kwargs", Value(std::move(unused)));
    } else if (!unused.empty()) {
      fail("'{}' has no free parameter '{}'", signature.name, unused[0].first.view());
    }

    // Last, since a default may use any other parameter.
    for (const auto* parameter : defaulted) scope.set(parameter->name, evaluate(*parameter->usual, scope));
  }

  Cells cells_;
  Evaluator evaluator_;
};

}  // namespace

Template::Template(std::string_view source) : body_(parse(source)) {}

MarkedText Template::render(const Entries& variables, const Limits& limits) const {
  size_t longest = 0;
  for (const auto& [name, value] : variables) {
    if (value.is(Type::kList)) longest = std::max(longest, std::min(value.items().size(), limits.max_paired_items));
  }
  Limits own = limits;
  own.steps += limits.steps_per_pair * longest * longest;
  const Budget budget(own);
  return Renderer().render(body_, variables);
}

}  // namespace quern::jinja
