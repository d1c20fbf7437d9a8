#include "text/grammar/schema_compiler.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "text/grammar/json_schema.h"
#include "text/grammar/schema_reader.h"
#include "text/grammar/schema_rules.h"

namespace quern {
namespace grammar {
namespace {

// One try at the rules of a schema.
class SchemaCompiler {
 public:
  // The speller is copied, so that it remembers no rule of a try that is undone.
  SchemaCompiler(Builder& builder, const Speller& speller, SchemaDocument& document)
      : speller_(speller), rules_{builder, speller_, document} {}

  Expr compile(Goal goal) {
    const Expr root = rules_.rule_for(std::move(goal));
    rules_.goals.define_all([this](const Goal& next) { return body(next); });
    return root;
  }

  // The choices that values had to be steered by, and that left no value to write wherever they apply.
  std::vector<Choice*> blocked_choices(const std::function<bool(Expr)>& is_alive) {
    std::vector<Choice*> blocked;
    std::set<const Schema*> seen;
    for (const bool alive : {true, false}) {
      for (const auto* entry : rules_.goals.entries()) {
        const Goal& goal = entry->first;
        if (!goal.settled.empty() || !goal.rivals.empty() || is_alive(entry->second) != alive) continue;
        for (const Schema* schema : goal.schemas) find_contested(*schema, seen, blocked);
      }
      if (alive) blocked.clear();
    }
    return blocked;
  }

 private:
  static void find_contested(const Schema& schema, std::set<const Schema*>& seen, std::vector<Choice*>& found) {
    if (!seen.insert(&schema).second) return;
    if (schema.target != nullptr) find_contested(*schema.target, seen, found);
    for (const Schema* part : schema.all_of) find_contested(*part, seen, found);
    for (Choice* choice : schema.choices) {
      if (choice->contested) found.push_back(choice);
      for (const Schema* part : choice->parts) find_contested(*part, seen, found);
    }
  }

  Expr body(const Goal& goal) {
    const Types types = wanted_types(goal);
    if (types == 0) return rules_.builder.nothing();
    if (const Values* values = listed_values(goal.schemas)) return literals(goal, *values);

    std::vector<Expr> options;
    if (std::optional<std::vector<Goal>> goals = split(rules_.document, goal)) {
      for (Goal& narrower : *goals) {
        // Listed values need no rule of their own, so a choice among constants is matched as quickly as an enum.
        options.push_back(listed_values(narrower.schemas) != nullptr ? body(narrower)
                                                                     : rules_.rule_for(std::move(narrower)));
      }
      return rules_.builder.choice(std::move(options));
    }
    if ((types & (kNull | kBoolean)) != 0) options.push_back(literals(goal, constants_of(types)));
    const auto add = [&](Types type, Expr (*make)(SchemaRules&, const Goal&)) {
      if ((types & type) != 0) options.push_back(make(rules_, for_types(rules_.document, goal, types & type)));
    };
    add(kNumber, number_rule);
    add(kString, string_rule);
    add(kArray, array_rule);
    add(kObject, object_rule);
    return rules_.builder.choice(std::move(options));
  }

  Expr literals(const Goal& goal, const Values& values) {
    std::vector<Expr> options;
    for (const Json* value : valid_values(rules_.document, goal, values)) {
      options.push_back(speller_.literal(*value, goal.notation));
    }
    return rules_.builder.choice(std::move(options));
  }

  Speller speller_;
  SchemaRules rules_;
};

// Compiles again without the choices that leave nothing to write. Unless the schema is strict, the rule that comes
// back matches some text and leaves room for other schemas.
Expr compile_goal(Builder& builder, const Speller& speller, SchemaDocument& document, const Goal& goal, bool strict) {
  for (const Builder::Mark mark = builder.mark();; builder.rewind(mark)) {
    SchemaCompiler compiler(builder, speller, document);
    const Expr root = compiler.compile(goal);
    const auto is_alive = builder.liveness(mark);
    const std::vector<Choice*> blocked = compiler.blocked_choices(is_alive);
    for (Choice* choice : blocked) {
      document.relax(*choice, choice->kind == Choice::Kind::kOne
                                  ? "no value was found that matches only one option; use anyOf if several may match"
                                  : "no value was found that meets it");
    }
    if (!blocked.empty()) continue;
    if (!strict && !is_alive(root)) fail("no text can match the schema at {}", document.name());
    if (!strict && builder.nearly_full()) fail("the schema at {} makes the grammar too large", document.name());
    return root;
  }
}

}  // namespace

Expr compile_schema(Builder& builder, Speller& speller, const Json& schema, Notation notation, Types types,
                    std::string name, Unenforced* unenforced) {
  SchemaDocument document(name, unenforced, builder.schema_steps());
  const Builder::Mark mark = builder.mark();
  for (const Schema* root = nullptr;;) {
    try {
      if (root == nullptr) root = &read_schema(document, schema);
      return compile_goal(builder, speller, document, {document.flatten(*root), notation, types},
                          unenforced == nullptr);
    } catch (const Error& error) {
      if (unenforced == nullptr) throw;
      builder.rewind(mark);
      if (root != nullptr && document.relax_all(error.what())) continue;
      document.give_up(fmt::format("cannot enforce any keyword: {}", error.what()));
      break;
    }
  }
  size_t own_steps = 0;
  SchemaDocument blank(std::move(name), nullptr, own_steps);
  return SchemaCompiler(builder, speller, blank).compile({{}, notation, types});
}

Grammar schema_grammar(const Json& schema, MemberOrder order, Unenforced* unenforced) {
  Builder builder;
  Speller speller(builder, builder.nothing());
  speller.set_member_order(order);
  const Expr value = compile_schema(builder, speller, schema, Notation::kJson, kAnyType, "#", unenforced);
  const Expr root = builder.rule(value, "the schema");
  return std::move(builder).finish(root);
}

}  // namespace grammar

Grammar grammar_from_schema(const nlohmann::ordered_json& schema, Unenforced* unenforced) {
  return grammar::schema_grammar(schema, grammar::MemberOrder::kListed, unenforced);
}

}  // namespace quern
