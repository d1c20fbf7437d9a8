#include "text/grammar/schema_compiler.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "text/grammar/json_schema.h"
#include "text/grammar/schema_facts.h"

namespace quern {
namespace grammar {
namespace {

// One option of an anyOf or oneOf.
struct Decision {
  const Json* schema;
  bool exclusive;
  size_t option;
  auto operator<=>(const Decision&) const = default;
};

// What one rule must match. Choices are settled one at a time, each giving a goal for each option, so that in the end
// every keyword of every schema applies to the value directly.
struct Goal {
  Schemas schemas;
  Notation notation;
  Types types = kAnyType;
  std::vector<Decision> decisions;
  auto operator<=>(const Goal&) const = default;
};

struct Property {
  std::string name;
  bool required = false;
};

const Json* options_of(const Json& schema, bool exclusive) {
  return find_member(schema, exclusive ? "oneOf" : "anyOf");
}

// A schema with `properties` but no `type` also allows 3 and "x", which its author hardly wants.
Types intended_types(const Schemas& schemas) {
  if (first_with(schemas, "type") != nullptr) return kAnyType;
  const auto has_any = [&](std::initializer_list<std::string_view> keywords) {
    return std::ranges::any_of(keywords, [&](auto keyword) { return first_with(schemas, keyword) != nullptr; });
  };
  Types types = 0;
  if (has_any({"properties", "required", "additionalProperties", "patternProperties"})) types |= kObject;
  if (has_any({"items", "prefixItems", "minItems", "maxItems"})) types |= kArray;
  if (has_any({"pattern", "minLength", "maxLength"})) types |= kString;
  if (has_any({"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"})) types |= kNumber;
  return types == 0 ? kAnyType : types;
}

bool lies_below(const NumberRange& a, const NumberRange& b) {
  if (!a.high || !b.low) return false;
  return a.high->value < b.low->value || (a.high->value == b.low->value && (a.high->exclusive || b.low->exclusive));
}

class SchemaCompiler {
 public:
  SchemaCompiler(Builder& builder, Speller& speller, const Json& root, std::string name)
      : builder_(builder), speller_(speller), root_(root), document_(root, std::move(name)) {}

  // Rules wait in a list rather than on the call stack, since references can chain without limit.
  Expr compile(Notation notation, Types types) {
    const Expr root = rule_for({document_.flatten(root_), notation, types});
    while (!pending_.empty()) {
      const auto& [goal, rule] = *pending_.back();
      pending_.pop_back();
      builder_.define(rule, body(goal));
    }
    return root;
  }

 private:
  Expr rule_for(Goal goal) {
    document_.spend(20 + 10 * (goal.schemas.size() + goal.decisions.size()));
    const auto [entry, is_new] = rules_.try_emplace(std::move(goal));
    if (is_new) {
      entry->second = builder_.declare();
      pending_.push_back(&*entry);
    }
    return entry->second;
  }

  Expr body(const Goal& goal) {
    const Types types = goal.types & allowed_types(goal.schemas);
    if (types == 0) return builder_.nothing();
    if (const auto values = listed_values(goal.schemas)) return literals(goal, *values);
    if (const std::optional<Expr> options = next_choice(goal)) return *options;

    const Types wanted = (types & intended_types(goal.schemas)) != 0 ? types & intended_types(goal.schemas) : types;
    static const Json constants = {nullptr, true, false};
    std::vector<Expr> options;
    for (const Json& constant : constants) {
      if ((wanted & type_of(constant)) != 0) options.push_back(literals(goal, {&constant}));
    }
    for (const Types type : {kNumber, kString, kArray, kObject}) {
      if ((wanted & type) == 0) continue;
      check_exclusive(goal, wanted & type);
      if (type == kNumber) options.push_back(number(goal, wanted));
      if (type == kString) options.push_back(string(goal));
      if (type == kArray) options.push_back(array(goal));
      if (type == kObject) options.push_back(object(goal));
    }
    return builder_.choice(std::move(options));
  }

  Expr literals(const Goal& goal, const std::vector<const Json*>& values) {
    std::vector<Expr> options;
    for (const Json* value : values) {
      if ((goal.types & type_of(*value)) != 0 && accepts(document_, goal.schemas, *value)) {
        options.push_back(speller_.literal(*value, goal.notation));
      }
    }
    return builder_.choice(std::move(options));
  }

  std::optional<Expr> next_choice(const Goal& goal) {
    for (const Json* schema : goal.schemas) {
      for (const bool exclusive : {false, true}) {
        const Json* options = options_of(*schema, exclusive);
        const auto is_this = [&](const Decision& made) { return made.schema == schema && made.exclusive == exclusive; };
        if (options == nullptr || std::ranges::any_of(goal.decisions, is_this)) continue;
        std::vector<Expr> rules;
        for (size_t option = 0; option < options->size(); ++option) {
          Goal narrower = goal;
          narrower.decisions.push_back({schema, exclusive, option});
          document_.add(narrower.schemas, (*options)[option]);
          // Listed values need no rule of their own, so a choice among constants is matched as quickly as an enum.
          rules.push_back(listed_values(narrower.schemas) ? body(narrower) : rule_for(std::move(narrower)));
        }
        return builder_.choice(std::move(rules));
      }
    }
    return std::nullopt;
  }

  // A value made for one option of a oneOf must fail all the others.
  void check_exclusive(const Goal& goal, Types type) {
    for (const Decision& made : goal.decisions) {
      if (!made.exclusive) continue;
      const Json& options = *options_of(*made.schema, true);
      for (size_t other = 0; other < options.size(); ++other) {
        if (other == made.option) continue;
        const Schemas rival = document_.flatten(options[other]);
        if (are_apart(goal.schemas, rival, type) || (type == kObject && objects_differ(goal.schemas, rival))) continue;
        document_.refuse(*made.schema, "oneOf",
                         fmt::format("one value may match both options {} and {}; use anyOf if that is acceptable",
                                     std::min(made.option, other), std::max(made.option, other)));
      }
    }
  }

  // Whether it is plain that no value of these types satisfies both.
  bool are_apart(const Schemas& a, const Schemas& b, Types types) {
    types &= allowed_types(a) & allowed_types(b);
    if (types == 0) return true;
    for (const Schemas* side : {&a, &b}) {
      if (const auto values = listed_values(*side)) {
        return std::ranges::none_of(*values, [&](const Json* value) {
          return (type_of(*value) & types) != 0 && accepts(document_, a, *value) && accepts(document_, b, *value);
        });
      }
    }
    if ((types & ~Types{kNumber}) != 0) return false;
    const NumberRange first = number_range(document_, a);
    const NumberRange second = number_range(document_, b);
    return lies_below(first, second) || lies_below(second, first);
  }

  // Whether `rival` refuses every object that is written for `own`.
  bool objects_differ(const Schemas& own, const Schemas& rival) {
    const std::vector<Property> written = properties(own);
    const auto conflicts = [&](const std::string& name) {
      return are_apart(property_schemas(document_, own, name), property_schemas(document_, rival, name), kAnyType);
    };
    for (const std::string& name : required_names(rival)) {
      document_.spend(1 + written.size() / 8);
      if (!is_open(own) && std::ranges::count(written, name, &Property::name) == 0) return true;
      if (conflicts(name)) return true;
    }
    return std::ranges::any_of(required_names(own), conflicts);
  }

  Expr number(const Goal& goal, Types types) {
    NumberRange range = number_range(document_, goal.schemas);
    if ((types & kFraction) == 0) range.step = std::max(range.step, 1);
    if (!range.low && !range.high && range.step <= 1) {
      return range.step == 1 ? speller_.any_integer() : speller_.any_number();
    }
    try {
      return builder_.automaton(number_automaton(range));
    } catch (const Error& error) {
      blame(goal, {"multipleOf", "maximum", "exclusiveMaximum", "minimum", "exclusiveMinimum"}, error);
    }
  }

  Expr string(const Goal& goal) {
    const Automaton texts = string_texts(document_, goal.schemas);
    try {
      return speller_.string(texts, count_bounds(goal.schemas, "Length"), goal.notation);
    } catch (const Error& error) {
      blame(goal, {"minLength", "pattern", "format"}, error);
    }
  }

  [[noreturn]] void blame(const Goal& goal, std::initializer_list<std::string_view> keywords, const Error& error) {
    for (const std::string_view keyword : keywords) {
      if (const Json* schema = first_with(goal.schemas, keyword)) document_.refuse(*schema, keyword, error.what());
    }
    throw error;
  }

  // Any number within `count` of further items, each after a separator. `given` items come before them.
  Expr further(Expr item, Bounds count, int given, Notation notation) {
    const int max = count.max == kUnbounded ? kUnbounded : count.max - given;
    return builder_.repeat(builder_.sequence({speller_.separator(notation), item}),
                           {std::max(count.min - given, 0), max});
  }

  Expr array(const Goal& goal) {
    const Bounds count = count_bounds(goal.schemas, "Items");
    if (count.max == 0) return speller_.array(builder_.nothing(), count.min == 0, goal.notation);
    const auto item = [&](size_t index) {
      return rule_for({item_schemas(document_, goal.schemas, index), inside(goal.notation)});
    };
    const int listed = std::clamp<size_t>(prefix_length(goal.schemas), 1, count.max);
    Expr rest = further(item(listed), count, listed, goal.notation);
    for (int index = listed - 1; index > 0; --index) {
      rest = builder_.rule(builder_.sequence({speller_.separator(goal.notation), item(index), rest}));
      if (index >= count.min) rest = builder_.optional(rest);
    }
    return speller_.array(builder_.sequence({item(0), rest}), count.min == 0, goal.notation);
  }

  // Whether an object gets members beyond the named ones. Once a schema lists properties, it has to ask for more.
  bool is_open(const Schemas& schemas) {
    if (listed_values(name_schemas(document_, schemas))) return false;
    return first_with(schemas, "properties") == nullptr || first_with(schemas, "patternProperties") != nullptr ||
           std::ranges::any_of(schemas, [](const Json* schema) {
             const Json* other = find_member(*schema, "additionalProperties");
             return other != nullptr && *other != false;
           });
  }

  std::vector<Property> properties(const Schemas& schemas) {
    const std::vector<std::string> required_list = required_names(schemas);
    const std::set<std::string> required(required_list.begin(), required_list.end());
    std::vector<Property> found;
    std::set<std::string> seen;
    const auto add = [&](const std::string& name) {
      document_.spend(1);
      if (seen.insert(name).second) found.push_back({name, required.contains(name)});
    };
    for (const Json* schema : schemas) {
      if (const Json* declared = find_member(*schema, "properties")) {
        for (const auto& member : declared->get_ref<const Json::object_t&>()) add(member.first);
      }
    }
    for (const std::string& name : required_list) add(name);
    if (const auto names = listed_values(name_schemas(document_, schemas))) {
      for (const Json* name : *names) {
        if (name->is_string()) add(name->get_ref<const std::string&>());
      }
    }
    return found;
  }

  Expr named_member(const Goal& goal, const std::string& name) {
    if (!accepts(document_, name_schemas(document_, goal.schemas), name)) return builder_.nothing();
    const Expr value = rule_for({property_schemas(document_, goal.schemas, name), inside(goal.notation)});
    return builder_.rule(speller_.member(speller_.key(name, goal.notation), value, goal.notation));
  }

  // A member under any other name. If there is a pattern for names, the name matches it.
  Expr other_member(const Goal& goal, const std::vector<Property>& named) {
    const Schemas names = name_schemas(document_, goal.schemas);
    if (!is_open(goal.schemas) || (allowed_types(names) & kString) == 0) return builder_.nothing();
    for (const std::string_view keyword : {"anyOf", "oneOf"}) {
      if (const Json* schema = first_with(names, keyword)) document_.refuse(*schema, keyword, "it is in propertyNames");
    }
    const Automaton* pattern = nullptr;
    Schemas values;
    for (const Json* schema : goal.schemas) {
      const Json* patterns = find_member(*schema, "patternProperties");
      if (patterns != nullptr && !patterns->empty()) {
        if (pattern != nullptr || patterns->size() > 1) {
          document_.refuse(*schema, "patternProperties", "only one pattern is supported");
        }
        pattern = &document_.pattern(patterns->begin().key(), *schema, "patternProperties");
        document_.add(values, patterns->front());
      } else if (const Json* other = find_member(*schema, "additionalProperties")) {
        document_.add(values, *other);
      }
    }
    if (allowed_types(values) == 0) return builder_.nothing();

    std::vector<std::string> taken(named.size());
    std::ranges::transform(named, taken.begin(), &Property::name);
    const Expr value = rule_for({std::move(values), inside(goal.notation)});
    Automaton texts = string_texts(document_, names);
    try {
      texts = intersect(texts, text_other_than(taken));
      if (pattern != nullptr) texts = intersect(texts, *pattern);
      const Expr key = speller_.key(texts, count_bounds(names, "Length"), goal.notation);
      return builder_.rule(speller_.member(key, value, goal.notation));
    } catch (const Error& error) {
      blame(goal, {"propertyNames", "patternProperties", "additionalProperties"}, error);
    }
  }

  // Members come in a fixed order, which keeps the grammar linear in their number.
  Expr object(const Goal& goal) {
    std::vector<Property> named = properties(goal.schemas);
    if (goal.notation == Notation::kGemma) std::ranges::sort(named, {}, &Property::name);  // as its template shows them
    const Expr other = other_member(goal, named);

    const int required = std::ranges::count(named, true, &Property::required);
    const Bounds count = count_bounds(goal.schemas, "Properties");
    if (count.max < std::max(required, count.min)) return builder_.nothing();
    if (count.max == required) std::erase_if(named, [](const Property& property) { return !property.required; });
    if (count.min > std::max(required, 1)) {
      document_.refuse(*first_with(goal.schemas, "minProperties"), "minProperties",
                       "it is above both 1 and the number of required properties");
    }
    if (count.max < std::ssize(named)) {
      document_.refuse(*first_with(goal.schemas, "maxProperties"), "maxProperties",
                       "it lies between the numbers of required and of listed properties");
    }

    // `first` matches the members from here on if none came before, and `rest` if some did.
    const Bounds total = {.max = count.max};
    const int given = std::ssize(named);
    Expr rest = builder_.rule(further(other, total, given, goal.notation));
    Expr first = builder_.sequence({other, further(other, total, given + 1, goal.notation)});
    for (size_t index = named.size(); index-- > 0;) {
      const Expr member = named_member(goal, named[index].name);
      const Expr from_here = builder_.sequence({member, rest});
      const Expr after_separator = builder_.sequence({speller_.separator(goal.notation), from_here});
      first = named[index].required ? from_here : builder_.rule(builder_.choice({from_here, first}));
      rest = builder_.rule(named[index].required ? after_separator : builder_.choice({after_separator, rest}));
    }
    return speller_.object(first, required == 0 && count.min == 0, goal.notation);
  }

  Builder& builder_;
  Speller& speller_;
  const Json& root_;
  SchemaDocument document_;
  std::map<Goal, Expr> rules_;
  std::vector<const std::pair<const Goal, Expr>*> pending_;
};

}  // namespace

Expr compile_schema(Builder& builder, Speller& speller, const Json& schema, Notation notation, Types types,
                    std::string name, Unenforced* unenforced) {
  try {
    return SchemaCompiler(builder, speller, schema, name).compile(notation, types);
  } catch (const Error& error) {
    if (unenforced == nullptr) throw;
    unenforced->emplace_back(error.what());
    return compile_schema(builder, speller, true, notation, types, std::move(name));
  }
}

}  // namespace grammar

Grammar grammar_from_schema(const nlohmann::ordered_json& schema, Unenforced* unenforced) {
  grammar::Builder builder;
  grammar::Speller speller(builder, builder.nothing());
  const auto value =
      compile_schema(builder, speller, schema, grammar::Notation::kJson, grammar::kAnyType, "#", unenforced);
  const auto root = builder.rule(value, "the schema");
  return std::move(builder).finish(root);
}

}  // namespace quern
