#include "text/grammar/schema_facts.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "text/utf8.h"

namespace quern::grammar {
namespace {

constexpr int kTagDepth = 2;  // of the required members in which a contradiction is looked for

bool matches(SchemaDocument& document, const Automaton& texts, std::string_view text) {
  document.spend(1 + text.size() + text.size() * texts.edge_count / 256);
  return texts.matches(text);
}

// The schemas that one schema gives a member.
AllOf own_property_schemas(SchemaDocument& document, const Schema& schema, const MemberKey& key) {
  document.spend(1 + schema.pattern_properties.size());
  AllOf own;
  if (const auto found = key.name ? schema.properties.find(*key.name) : schema.properties.end();
      found != schema.properties.end()) {
    own.push_back(found->second);
  }
  for (const auto& [names, value] : schema.pattern_properties) {
    if (key.name ? matches(document, *names, *key.name) : std::ranges::count(key.matched, names) > 0)
      own.push_back(value);
  }
  if (own.empty() && schema.other_properties != nullptr) own.push_back(schema.other_properties);
  return own;
}

const Schema* own_item_schema(const Schema& schema, size_t index) {
  return index < schema.first_items.size() ? schema.first_items[index] : schema.later_items;
}

// Whether `test` holds for a schema that `top` applies to the same value, and that is among those known to hold.
template <class Test>
bool any_applied(SchemaDocument& document, const AllOf& holding, const Schema& top, const Test& test) {
  document.spend(1);
  const auto holds = [&](const Schema* part) {
    document.spend(holding.size() / 8);
    return std::ranges::all_of(document.flatten(*part),
                               [&](const Schema* one) { return std::ranges::count(holding, one) > 0; });
  };
  AllOf parts(top.all_of.begin(), top.all_of.end());
  if (top.target != nullptr) parts.push_back(top.target);
  for (const Choice* choice : top.choices) {
    if (choice->kind == Choice::Kind::kNone) continue;
    for (size_t i = 0; i < choice->parts.size(); ++i) {
      const bool is_untaken = choice->kind == Choice::Kind::kIf && holds(choice->parts[0]) == (i == 2);
      if (!is_untaken && holds(choice->parts[i])) parts.push_back(choice->parts[i]);
    }
  }
  return std::ranges::any_of(
      parts, [&](const Schema* part) { return test(*part) || any_applied(document, holding, *part, test); });
}

bool accepts_number(SchemaDocument& document, const AllOf& schemas, ExactNumber value) {
  const NumberRange range = number_range(document, schemas);
  // Each step is tried on all the digits.
  document.spend(range.steps.size() * (std::abs(value.nearest()) < 1e20 ? 20 : 300));
  return range.contains(value);
}

bool accepts_string(SchemaDocument& document, const AllOf& schemas, const std::string& text, Leaning leaning) {
  for (const Automaton* texts : patterns_of(schemas, leaning)) {
    if (!matches(document, *texts, text)) return false;
  }
  document.spend(text.size() / 16);
  return bounds_of(schemas, &Schema::length).contains(count_code_points(text));
}

bool accepts_array(SchemaDocument& document, const AllOf& schemas, const Json& array, Leaning leaning) {
  const bool unique = first_with(schemas, &Schema::unique_items) != nullptr;
  std::set<std::string> seen;
  for (size_t i = 0; i < array.size(); ++i) {
    if (!accepts(document, item_schemas(document, schemas, i, leaning), array[i], leaning)) return false;
    if (unique && !seen.insert(document.key_of(array[i])).second) return false;
  }
  return bounds_of(schemas, &Schema::item_count).contains(array.size());
}

bool accepts_object(SchemaDocument& document, const AllOf& schemas, const Json& object, Leaning leaning) {
  for (const Schema* schema : schemas) {
    document.spend(schema->required.size() * (1 + object.size() / 16));
    if (!std::ranges::all_of(schema->required, [&](auto name) { return find_member(object, name) != nullptr; }))
      return false;
  }
  const AllOf names = name_schemas(document, schemas);
  for (const auto& [name, value] : object.get_ref<const Json::object_t&>()) {
    if (!names.empty() && !accepts(document, names, name, leaning)) return false;
    if (!accepts(document, property_schemas(document, schemas, {name}, leaning), value, leaning)) return false;
  }
  return bounds_of(schemas, &Schema::member_count).contains(object.size());
}

bool accepts_choice(SchemaDocument& document, const Choice& choice, const Json& value, Leaning leaning) {
  const auto fits_on = [&](Leaning way) {
    return
        [&document, &value, way](const Schema* part) { return accepts(document, document.flatten(*part), value, way); };
  };
  const auto fits = fits_on(leaning);
  const auto fits_otherwise = fits_on(leaning == Leaning::kStrictest ? Leaning::kLoosest : Leaning::kStrictest);
  if (choice.kind == Choice::Kind::kIf) {
    const bool taken = fits(choice.parts[0]);
    const bool untaken = !fits_otherwise(choice.parts[0]);
    // On the strictest reading it may be neither, and then the value must suit both branches.
    if (!taken && !untaken) return fits(choice.parts[1]) && fits(choice.parts[2]);
    return (taken && fits(choice.parts[1])) || (untaken && fits(choice.parts[2]));
  }
  const AllOf options = document.options_for(choice, value);
  if (choice.kind == Choice::Kind::kNone) return std::ranges::none_of(options, fits_otherwise);
  if (std::ranges::none_of(options, fits)) return false;
  return choice.kind == Choice::Kind::kAny || options.size() == 1 ||
         std::ranges::count_if(options, fits_otherwise) <= 1;
}

bool accepts_without_choices(SchemaDocument& document, const AllOf& schemas, const Json& value, Leaning leaning) {
  document.spend(1 + 2 * schemas.size());
  if ((allowed_types(schemas) & type_of(value)) == 0) return false;
  if (first_with(schemas, &Schema::values) != nullptr) {
    const std::string key = document.key_of(value);
    const auto lacks_it = [&](const Schema* schema) {
      return schema->values && !schema->canonical_values.contains(key);
    };
    if (std::ranges::any_of(schemas, lacks_it)) return false;
  }
  if (value.is_number()) return accepts_number(document, schemas, number_of(value));
  if (value.is_string()) return accepts_string(document, schemas, value.get_ref<const std::string&>(), leaning);
  if (value.is_array()) return accepts_array(document, schemas, value, leaning);
  return !value.is_object() || accepts_object(document, schemas, value, leaning);
}

// The answer decides how choices are enforced, so it must not take them to hold.
Types possible_types(SchemaDocument& document, const AllOf& schemas, Types types, int depth) {
  document.spend(2 + 2 * schemas.size());
  types &= allowed_types(schemas);
  if (types == 0) return 0;
  if (const Values* values = listed_values(schemas)) {
    document.spend(values->size() / 4);
    Types found = 0;
    for (const Json* value : *values) {
      const Types type = type_of(*value) & types & ~found;
      if (type != 0 && accepts_without_choices(document, schemas, *value, Leaning::kLoosest)) found |= type;
    }
    return found;
  }
  const auto crosses = [&](Bounds Schema::* count) {
    const Bounds bounds = bounds_of(schemas, count);
    return bounds.min > bounds.max;
  };
  if ((types & kNumber) != 0 && number_range(document, schemas).limits_cross()) types &= ~Types{kNumber};
  if (crosses(&Schema::length)) types &= ~Types{kString};
  if (crosses(&Schema::item_count)) types &= ~Types{kArray};
  if (crosses(&Schema::member_count)) types &= ~Types{kObject};
  if ((types & kObject) == 0 || depth == 0) return types;
  for (const Schema* schema : schemas) {
    for (const std::string_view name : schema->required) {
      const AllOf member = property_schemas(document, schemas, {name}, Leaning::kLoosest);
      if (possible_types(document, member, kAnyType, depth - 1) == 0) return types & ~Types{kObject};
    }
  }
  return types;
}

}  // namespace

Types allowed_types(const AllOf& schemas) {
  Types types = kAnyType;
  for (const Schema* schema : schemas) types &= schema->types;
  return types;
}

const Values* listed_values(const AllOf& schemas) {
  const Values* shortest = nullptr;
  for (const Schema* schema : schemas) {
    if (schema->values && (shortest == nullptr || schema->values->size() < shortest->size()))
      shortest = &*schema->values;
  }
  return shortest;
}

Bounds bounds_of(const AllOf& schemas, Bounds Schema::* count) {
  Bounds bounds;
  for (const Schema* schema : schemas) bounds = bounds & schema->*count;
  return bounds;
}

NumberRange number_range(SchemaDocument& document, const AllOf& schemas) {
  NumberRange range;
  for (const Schema* schema : schemas) {
    document.spend(range.steps.size());
    range.narrow(schema->range);
  }
  return range;
}

std::vector<const Automaton*> patterns_of(const AllOf& schemas, Leaning leaning) {
  std::vector<const Automaton*> patterns;
  const auto add = [&](const Automaton* texts) {
    if (texts != nullptr && std::ranges::count(patterns, texts) == 0) patterns.push_back(texts);
  };
  for (const Schema* schema : schemas) {
    add(schema->pattern);
    if (leaning == Leaning::kStrictest) std::ranges::for_each(schema->strictest_patterns, add);
  }
  return patterns;
}

AllOf property_schemas(SchemaDocument& document, const AllOf& schemas, const MemberKey& key, Leaning leaning) {
  const auto evaluates = [&](const Schema& part) {
    return part.unevaluated_properties != nullptr || !own_property_schemas(document, part, key).empty();
  };
  AllOf result;
  for (const Schema* schema : schemas) {
    const AllOf own = own_property_schemas(document, *schema, key);
    for (const Schema* part : own) document.add(result, *part);
    if (own.empty() && schema->unevaluated_properties != nullptr && leaning == Leaning::kStrictest &&
        !any_applied(document, schemas, *schema, evaluates)) {
      document.add(result, *schema->unevaluated_properties);
    }
  }
  return result;
}

AllOf name_schemas(SchemaDocument& document, const AllOf& schemas) {
  AllOf result;
  for (const Schema* schema : schemas) {
    if (schema->property_names != nullptr) document.add(result, *schema->property_names);
  }
  return result;
}

int prefix_length(const AllOf& schemas) {
  size_t length = 0;
  for (const Schema* schema : schemas) length = std::max(length, schema->first_items.size());
  return length;
}

AllOf item_schemas(SchemaDocument& document, const AllOf& schemas, size_t index, Leaning leaning) {
  const auto evaluates = [&](const Schema& part) {
    return part.unevaluated_items != nullptr || own_item_schema(part, index) != nullptr;
  };
  document.spend(1 + schemas.size() / 4);
  AllOf result;
  for (const Schema* schema : schemas) {
    if (const Schema* own = own_item_schema(*schema, index)) {
      document.add(result, *own);
    } else if (schema->unevaluated_items != nullptr && leaning == Leaning::kStrictest &&
               !any_applied(document, schemas, *schema, evaluates)) {
      document.add(result, *schema->unevaluated_items);
    }
  }
  return result;
}

bool accepts(SchemaDocument& document, const AllOf& schemas, const Json& value, Leaning leaning) {
  if (!accepts_without_choices(document, schemas, value, leaning)) return false;
  for (const Schema* schema : schemas) {
    for (const Choice* choice : schema->choices) {
      if (!accepts_choice(document, *choice, value, leaning)) return false;
    }
  }
  return true;
}

Types possible_types(SchemaDocument& document, const AllOf& schemas, Types types) {
  return possible_types(document, schemas, types, kTagDepth);
}

bool are_apart(SchemaDocument& document, const AllOf& own, const AllOf& other, Types types) {
  AllOf both = own;
  both.insert(both.end(), other.begin(), other.end());
  return possible_types(document, both, types) == 0;
}

bool implies(SchemaDocument& document, const AllOf& own, const AllOf& other) {
  document.spend(1 + own.size() * other.size() / 2);
  const Types types = allowed_types(own);
  return std::ranges::all_of(other, [&](const Schema* part) {
    if (!part->beyond_type) return (types & ~part->types) == 0;
    return std::ranges::any_of(own, [&](const Schema* given) { return document.are_alike(*given, *part); });
  });
}

}  // namespace quern::grammar
