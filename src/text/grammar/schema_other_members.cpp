#include "text/grammar/schema_other_members.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace quern::grammar {
namespace {

struct NameClass {
  Automaton names;
  MemberKey key;
};

bool has_patterns(const Schema* schema) { return !schema->pattern_properties.empty(); }

bool asks_for_others(const Schema* schema) {
  return std::ranges::any_of(
      std::initializer_list<const Schema*>{schema->other_properties, schema->unevaluated_properties},
      [](const Schema* other) { return other != nullptr && other->types != 0; });
}

std::vector<NameClass> name_classes(SchemaDocument& document, const Goal& goal) {
  std::vector<const Automaton*> patterns;
  const auto add_patterns = [&](const AllOf& schemas) {
    for (const Schema* schema : schemas) {
      for (const auto& [names, value] : schema->pattern_properties) {
        document.spend(1 + patterns.size() / 16);
        if (std::ranges::count(patterns, names) == 0) patterns.push_back(names);
      }
    }
  };
  add_patterns(goal.schemas);
  const size_t own_patterns = patterns.size();
  for (const Rival& rival : goal.rivals) add_patterns(rival.schemas);
  const bool wants_unmatched = std::ranges::any_of(goal.schemas, asks_for_others);

  const Schema* wary = first_with(goal.schemas, &Schema::undisputed_names);
  std::vector<NameClass> classes = {{wary != nullptr ? *wary->undisputed_names : any_text()}};
  for (size_t i = 0; i < patterns.size(); ++i) {
    std::optional<Automaton> missing;
    for (NameClass& whole : std::exchange(classes, {})) {
      Automaton matching = document.paid_for(intersect(whole.names, *patterns[i]));
      const bool keeps_rest = wants_unmatched || i + 1 != own_patterns || !whole.key.matched.empty();
      if (matching.empty()) {
        if (keeps_rest) classes.push_back(std::move(whole));
        continue;
      }
      if (keeps_rest) {
        if (!missing) missing = document.paid_for(complement(*patterns[i]));
        Automaton rest = document.paid_for(intersect(whole.names, *missing));
        if (!rest.empty()) classes.push_back({std::move(rest), whole.key});
      }
      whole.key.matched.push_back(patterns[i]);
      classes.push_back({std::move(matching), std::move(whole.key)});
    }
  }
  return classes;
}

std::vector<Texts> allowed_names(SchemaDocument& document, const Goal& goal, const std::vector<std::string>& taken) {
  const Automaton untaken = document.paid_for(text_other_than(taken));
  std::vector<Texts> names;
  all_plain_goals(document, {name_schemas(document, goal.schemas), goal.notation, kString}, [&](const Goal& plain) {
    if (wanted_types(plain) == 0) return true;
    for (const Texts& piece : texts_of(document, for_types(document, plain, kString))) {
      names.push_back({document.paid_for(intersect(piece.automaton, untaken)), piece.length});
    }
    return true;
  });
  return names;
}

std::vector<OtherMembers> sort_members(SchemaRules& rules, const Goal& goal, const std::vector<std::string>& taken) {
  SchemaDocument& document = rules.document;
  std::vector<OtherMembers> result;
  std::optional<std::vector<Texts>> allowed;
  for (const NameClass& kind : name_classes(document, goal)) {
    AllOf own = property_schemas(document, goal.schemas, kind.key, Leaning::kStrictest);
    if (allowed_types(own) == 0) continue;
    if (!allowed) allowed = allowed_names(document, goal, taken);
    std::vector<Expr> keys;
    for (const Texts& piece : *allowed) {
      keys.push_back(
          rules.speller.key(document.paid_for(intersect(piece.automaton, kind.names)), piece.length, goal.notation));
    }
    Slot slot(rules, goal, std::move(own), [&](const Rival& rival) {
      return property_schemas(document, rival.schemas, kind.key, Leaning::kLoosest);
    });
    const Expr member = rules.speller.member(rules.builder.choice(std::move(keys)), slot.value(), goal.notation);
    result.push_back({rules.builder.rule(member), std::move(slot)});
  }
  return result;
}

}  // namespace

bool is_open(const AllOf& schemas) {
  return first_with(schemas, &Schema::lists_properties) == nullptr || std::ranges::any_of(schemas, has_patterns) ||
         std::ranges::any_of(schemas, asks_for_others);
}

std::vector<OtherMembers> other_members(SchemaRules& rules, const Goal& goal, const std::vector<std::string>& taken) {
  const auto patterned = std::ranges::find_if(goal.schemas, has_patterns);
  const Schema* naming = first_with(goal.schemas, &Schema::property_names);
  if (patterned == goal.schemas.end() && naming == nullptr) return sort_members(rules, goal, taken);

  std::vector<OtherMembers> result;
  const auto work = [&] { result = sort_members(rules, goal, taken); };
  const bool done = patterned != goal.schemas.end() ? rules.document.attempt(**patterned, "patternProperties", work)
                                                    : rules.document.attempt(*naming, "propertyNames", work);
  return done ? result : sort_members(rules, {.notation = goal.notation, .rivals = goal.rivals}, taken);
}

}  // namespace quern::grammar
