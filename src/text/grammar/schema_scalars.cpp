// Numbers and strings are sets that automata can hold, so a rival's are subtracted from the goal's.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <utility>

#include "text/grammar/schema_rules.h"

namespace quern::grammar {
namespace {

// The values of these types that a rival lists and may accept; none if it has no list.
std::optional<Values> listed_by(SchemaDocument& document, const Rival& rival, Types types) {
  const Values* listed = listed_values(rival.schemas);
  if (listed == nullptr) return std::nullopt;
  Values values = *listed;
  document.spend(values.size() / 4);
  std::erase_if(values, [&](const Json* value) {
    return (type_of(*value) & types) == 0 || !accepts(document, rival.schemas, *value, Leaning::kLoosest);
  });
  return values;
}

NumberRange range_of(SchemaDocument& document, const AllOf& schemas, Types types) {
  NumberRange range = number_range(document, schemas);
  if ((types & kFraction) == 0) range.narrow({.steps = {NumberStep()}});
  return range;
}

std::vector<NumberRange> ranges_of(SchemaDocument& document, const Goal& goal) {
  std::vector<NumberRange> pieces = {range_of(document, goal.schemas, goal.types)};
  const auto remove = [&](const NumberRange& removed) {
    for (const NumberRange& piece : std::exchange(pieces, {})) {
      document.spend(4 * (1 + removed.steps.size()) * (1 + piece.steps.size() + piece.avoided.size()));
      for (NumberRange& rest : subtract(piece, removed)) pieces.push_back(std::move(rest));
    }
  };
  for (const Rival& rival : goal.rivals) {
    const std::optional<Values> values = listed_by(document, rival, kNumber);
    if (!values) remove(range_of(document, rival.schemas, allowed_types(rival.schemas)));
    for (const Json* value : values.value_or(Values())) {
      const NumberRange::Limit point = {number_of(*value), false};
      remove({.low = point, .high = point});
    }
  }
  return pieces;
}

Automaton matching_all(SchemaDocument& document, const std::vector<const Automaton*>& patterns) {
  Automaton texts = any_text();
  for (const Automaton* pattern : patterns) texts = document.paid_for(intersect(texts, *pattern));
  return texts;
}

void add_texts(std::vector<std::string>& texts, const Values& values) {
  for (const Json* value : values) {
    if (value->is_string()) texts.push_back(value->get_ref<const std::string&>());
  }
}

// A string fails a rival by being too short, by being too long, or else by missing a pattern.
std::vector<Texts> without(SchemaDocument& document, const std::vector<Texts>& pieces, const Rival& rival) {
  const Bounds length = bounds_of(rival.schemas, &Schema::length);
  const Automaton missing =
      document.paid_for(complement(matching_all(document, patterns_of(rival.schemas, Leaning::kLoosest))));
  std::vector<Texts> result;
  for (const Texts& piece : pieces) {
    const auto keep = [&](Bounds bounds, const Automaton& texts) {
      bounds = bounds & piece.length;
      if (bounds.min > bounds.max) return;
      Automaton both = document.paid_for(intersect(piece.automaton, texts));
      if (!both.empty()) result.push_back({std::move(both), bounds});
    };
    keep({.max = length.min - 1}, any_text());
    keep(length, missing);
    if (length.max != kUnbounded) keep({.min = length.max + 1}, any_text());
  }
  return result;
}

// The keyword to name if a goal's automaton grows too large: the first that `find` gives, in it or in a rival.
template <class Find>
std::pair<const Schema*, std::string_view> culprit(const Goal& goal, Find find) {
  std::vector<const AllOf*> sides = {&goal.schemas};
  for (const Rival& rival : goal.rivals) sides.push_back(&rival.schemas);
  for (const AllOf* schemas : sides) {
    for (const Schema* schema : *schemas) {
      if (const std::string_view keyword = find(*schema); !keyword.empty()) return {schema, keyword};
    }
  }
  return {};
}

std::string_view number_keyword(const Schema& schema) {
  if (!schema.range.steps.empty()) return "multipleOf";
  return schema.range.high ? "maximum" : schema.range.low ? "minimum" : schema.values ? "enum" : "";
}

std::string_view string_keyword(const Schema& schema) {
  if (schema.length.min > 1) return "minLength";
  return schema.pattern != nullptr            ? "pattern"
         : !schema.strictest_patterns.empty() ? "format"
         : schema.values                      ? "enum"
                                              : "";
}

// The choice among the options that `make` gives, or none if that had to be given up.
template <class Find, class Make>
std::optional<Expr> attempt(SchemaRules& rules, const Goal& goal, Find find, Make make) {
  std::optional<Expr> result;
  const auto work = [&] { result = rules.builder.choice(make()); };
  if (const auto [schema, keyword] = culprit(goal, find); schema != nullptr) {
    rules.document.attempt(*schema, keyword, work);
  } else {
    work();
  }
  return result;
}

}  // namespace

std::vector<Texts> texts_of(SchemaDocument& document, const Goal& goal) {
  std::vector<std::string> listed;
  if (const Values* values = listed_values(goal.schemas)) {
    add_texts(listed, valid_values(document, goal, *values));
    return {{document.paid_for(complement(text_other_than(listed)))}};
  }
  std::vector<Texts> pieces = {{matching_all(document, patterns_of(goal.schemas, Leaning::kStrictest)),
                                bounds_of(goal.schemas, &Schema::length)}};
  for (const Rival& rival : goal.rivals) {
    if (const std::optional<Values> values = listed_by(document, rival, kString)) {
      add_texts(listed, *values);
    } else {
      pieces = without(document, pieces, rival);
    }
  }
  if (listed.empty()) return pieces;
  const Automaton others = document.paid_for(text_other_than(listed));
  for (Texts& piece : pieces) piece.automaton = document.paid_for(intersect(piece.automaton, others));
  return pieces;
}

Expr number_rule(SchemaRules& rules, const Goal& goal) {
  const Expr any = (goal.types & kFraction) != 0 ? rules.speller.any_number() : rules.speller.any_integer();
  const NumberRange own = number_range(rules.document, goal.schemas);
  if (goal.rivals.empty() && !own.low && !own.high) {
    if (own.steps.empty()) return any;
    if (own.steps == std::vector{NumberStep()}) return rules.speller.any_integer();
  }
  return attempt(rules, goal, number_keyword,
                 [&] {
                   std::vector<Expr> options;
                   for (const NumberRange& range : ranges_of(rules.document, goal)) {
                     options.push_back(rules.builder.automaton(rules.document.paid_for(number_automaton(range))));
                   }
                   return options;
                 })
      .value_or(any);
}

Expr string_rule(SchemaRules& rules, const Goal& goal) {
  const Bounds length = bounds_of(goal.schemas, &Schema::length);
  const std::tuple key = {patterns_of(goal.schemas, Leaning::kStrictest), length, goal.notation};
  if (const auto known = rules.strings.find(key); goal.rivals.empty() && known != rules.strings.end())
    return known->second;

  const std::optional<Expr> texts = attempt(rules, goal, string_keyword, [&] {
    std::vector<Expr> options;
    for (const Texts& piece : texts_of(rules.document, goal)) {
      options.push_back(rules.speller.string(piece.automaton, piece.length, goal.notation));
    }
    return options;
  });
  if (!texts) return rules.speller.string(any_text(), {.max = length.max}, goal.notation);
  if (goal.rivals.empty()) rules.strings[key] = *texts;
  return *texts;
}

}  // namespace quern::grammar
