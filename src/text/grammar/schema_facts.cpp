#include "text/grammar/schema_facts.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/error.h"
#include "text/grammar/pattern.h"
#include "text/utf8.h"

namespace quern::grammar {
namespace {

constexpr int kMaxCommonStep = 1000;

long double number_of(const Json& value) {
  if (value.is_number_unsigned()) return value.get<uint64_t>();
  if (value.is_number_integer()) return value.get<int64_t>();
  return value.get<double>();
}

// Unlike ==, this ignores the order of members.
bool same_value(const Json& a, const Json& b) {
  if (!a.is_structured() || a.type() != b.type()) return a == b;
  if (a.size() != b.size()) return false;
  if (a.is_array()) return std::equal(a.begin(), a.end(), b.begin(), same_value);
  return std::ranges::all_of(a.get_ref<const Json::object_t&>(), [&b](const auto& member) {
    const Json* other = find_member(b, member.first);
    return other != nullptr && same_value(member.second, *other);
  });
}

bool within(size_t count, Bounds bounds) {
  return count >= static_cast<size_t>(bounds.min) && count <= static_cast<size_t>(bounds.max);
}

// Calls `use` with the automaton for each pattern and format.
template <class Use>
void for_each_pattern(SchemaDocument& document, const Schemas& schemas, Use use) {
  for (const Json* schema : schemas) {
    for (const std::string_view keyword : {"pattern", "format"}) {
      const Json* value = find_member(*schema, keyword);
      if (value == nullptr) continue;
      const auto& text = value->get_ref<const std::string&>();
      const std::string source = keyword == "pattern" ? text : *format_pattern(text);
      if (!source.empty()) use(document.pattern(source, *schema, keyword), *schema, keyword);
    }
  }
}

const Json* prefix_of(const Json& schema) {
  const Json* items = find_member(schema, "items");
  return items != nullptr && items->is_array() ? items : find_member(schema, "prefixItems");
}

bool accepts_string(SchemaDocument& document, const Schemas& schemas, const std::string& text) {
  bool valid = within(count_code_points(text), count_bounds(schemas, "Length"));
  for_each_pattern(document, schemas, [&](const Automaton& texts, const Json&, std::string_view) {
    document.spend(text.size() + text.size() * texts.edge_count / 256);
    valid = valid && texts.matches(text);
  });
  return valid;
}

bool accepts_array(SchemaDocument& document, const Schemas& schemas, const Json& array) {
  for (size_t i = 0; i < array.size(); ++i) {
    if (!accepts(document, item_schemas(document, schemas, i), array[i])) return false;
  }
  return within(array.size(), count_bounds(schemas, "Items"));
}

bool accepts_object(SchemaDocument& document, const Schemas& schemas, const Json& object) {
  for (const std::string& name : required_names(schemas)) {
    if (find_member(object, name) == nullptr) return false;
  }
  for (const auto& [name, value] : object.get_ref<const Json::object_t&>()) {
    if (!accepts(document, name_schemas(document, schemas), name)) return false;
    if (!accepts(document, property_schemas(document, schemas, name), value)) return false;
  }
  return within(object.size(), count_bounds(schemas, "Properties"));
}

bool accepts_choices(SchemaDocument& document, const Json& schema, const Json& value) {
  const auto same = [&](const Json& other) { return same_value(value, other); };
  const auto fits = [&](const Json* option) { return accepts(document, document.flatten(*option), value); };
  if (const Json* only = find_member(schema, "const"); only != nullptr && !same(*only)) return false;
  if (const Json* list = find_member(schema, "enum")) {
    // Comparisons are cheap, and a value taken from this very list needs none.
    const Json* first = list->empty() ? nullptr : &list->front();
    if (std::less()(&value, first) || !std::less()(&value, first + list->size())) {
      document.spend(list->size() / 8);
      if (std::none_of(list->begin(), list->end(), same)) return false;
    }
  }
  const Json* any = find_member(schema, "anyOf");
  const Json* one = find_member(schema, "oneOf");
  return (any == nullptr || std::ranges::any_of(document.options_for(*any, value), fits)) &&
         (one == nullptr || std::ranges::count_if(document.options_for(*one, value), fits) == 1);
}

}  // namespace

Types type_of(const Json& value) {
  if (value.is_number()) return value.get<double>() == std::floor(value.get<double>()) ? kInteger : kFraction;
  if (value.is_structured()) return value.is_array() ? kArray : kObject;
  return value.is_string() ? kString : value.is_boolean() ? kBoolean : kNull;
}

Types types_named(const Json& names) {
  constexpr std::pair<std::string_view, Types> kNames[] = {
      {"null", kNull},     {"boolean", kBoolean}, {"integer", kInteger}, {"number", kNumber},
      {"string", kString}, {"array", kArray},     {"object", kObject}};
  Types types = 0;
  for (const Json& name : names) {  // a lone name iterates as itself
    for (const auto& [known, type] : kNames) {
      if (name.is_string() && name.get_ref<const std::string&>() == known) types |= type;
    }
  }
  return types;
}

Types allowed_types(const Schemas& schemas) {
  Types types = kAnyType;
  for (const Json* schema : schemas) {
    if (schema->is_boolean() && !schema->get<bool>()) return 0;
    if (const Json* names = find_member(*schema, "type")) types &= types_named(*names);
  }
  return types;
}

const Json* first_with(const Schemas& schemas, std::string_view keyword) {
  for (const Json* schema : schemas) {
    if (find_member(*schema, keyword) != nullptr) return schema;
  }
  return nullptr;
}

std::optional<std::vector<const Json*>> listed_values(const Schemas& schemas) {
  if (const Json* schema = first_with(schemas, "const")) return std::vector{find_member(*schema, "const")};
  const Json* schema = first_with(schemas, "enum");
  if (schema == nullptr) return std::nullopt;
  std::vector<const Json*> values;
  for (const Json& value : *find_member(*schema, "enum")) values.push_back(&value);
  return values;
}

Bounds count_bounds(const Schemas& schemas, std::string_view what) {
  const std::string least = fmt::format("min{}", what);
  const std::string most = fmt::format("max{}", what);
  // No reply comes near two billion items or characters.
  const auto count = [](const Json& value) {
    return static_cast<int>(std::min<double>(value.get<double>(), kUnbounded - 1));
  };
  Bounds bounds;
  for (const Json* schema : schemas) {
    if (const Json* value = find_member(*schema, least)) bounds.min = std::max(bounds.min, count(*value));
    if (const Json* value = find_member(*schema, most)) bounds.max = std::min(bounds.max, count(*value));
  }
  return bounds;
}

NumberRange number_range(SchemaDocument& document, const Schemas& schemas) {
  NumberRange range;
  for (const Json* schema : schemas) {
    const auto tighten = [&](std::optional<NumberRange::Limit>& limit, std::string_view keyword, int direction) {
      const Json* given = find_member(*schema, keyword);
      if (given == nullptr) return;
      const NumberRange::Limit next = {number_of(*given), keyword.starts_with("exclusive")};
      if (!limit || next.value * direction > limit->value * direction ||
          (next.value == limit->value && next.exclusive)) {
        limit = next;
      }
    };
    tighten(range.low, "minimum", 1);
    tighten(range.low, "exclusiveMinimum", 1);
    tighten(range.high, "maximum", -1);
    tighten(range.high, "exclusiveMaximum", -1);
    if (const Json* step = find_member(*schema, "multipleOf")) {
      range.step = std::lcm(std::max(range.step, 1), step->get<int>());
      if (range.step > kMaxCommonStep) {
        document.refuse(*schema, "multipleOf", fmt::format("the common multiple is above {}", kMaxCommonStep));
      }
    }
  }
  return range;
}

Automaton string_texts(SchemaDocument& document, const Schemas& schemas) {
  Automaton texts = any_text();
  for_each_pattern(document, schemas, [&](const Automaton& more, const Json& schema, std::string_view keyword) {
    try {
      texts = intersect(texts, more);
    } catch (const Error& error) {
      document.refuse(schema, keyword, error.what());
    }
    document.spend(texts.edge_count);
  });
  return texts;
}

std::vector<std::string> required_names(const Schemas& schemas) {
  std::vector<std::string> names;
  for (const Json* schema : schemas) {
    if (const Json* required = find_member(*schema, "required")) {
      for (const Json& name : *required) names.push_back(name.get_ref<const std::string&>());
    }
  }
  return names;
}

Schemas property_schemas(SchemaDocument& document, const Schemas& schemas, const std::string& name) {
  Schemas result;
  for (const Json* schema : schemas) {
    Schemas own;
    if (const Json* properties = find_member(*schema, "properties")) {
      document.spend(1 + properties->size() / 32);
      if (const Json* declared = find_member(*properties, name)) own.push_back(declared);
    }
    if (const Json* patterns = find_member(*schema, "patternProperties")) {
      for (const auto& [source, value] : patterns->get_ref<const Json::object_t&>()) {
        document.spend(name.size() + 1);
        if (document.pattern(source, *schema, "patternProperties").matches(name)) own.push_back(&value);
      }
    }
    if (const Json* other = find_member(*schema, "additionalProperties"); other != nullptr && own.empty()) {
      own.push_back(other);
    }
    for (const Json* part : own) document.add(result, *part);
  }
  return result;
}

Schemas name_schemas(SchemaDocument& document, const Schemas& schemas) {
  Schemas result;
  for (const Json* schema : schemas) {
    if (const Json* names = find_member(*schema, "propertyNames")) document.add(result, *names);
  }
  return result;
}

size_t prefix_length(const Schemas& schemas) {
  size_t length = 0;
  for (const Json* schema : schemas) {
    if (const Json* prefix = prefix_of(*schema)) length = std::max(length, prefix->size());
  }
  return length;
}

Schemas item_schemas(SchemaDocument& document, const Schemas& schemas, size_t index) {
  Schemas result;
  for (const Json* schema : schemas) {
    const Json* prefix = prefix_of(*schema);
    const Json* item = find_member(*schema, "items");
    // Drafts before 2020 give the prefix as `items` and the rest as `additionalItems`.
    if (item != nullptr && item == prefix) {
      if (first_with({schema}, "prefixItems")) document.refuse(*schema, "prefixItems", "`items` is an array too");
      item = find_member(*schema, "additionalItems");
    }
    if (prefix != nullptr && index < prefix->size()) item = &(*prefix)[index];
    if (item != nullptr) document.add(result, *item);
  }
  return result;
}

bool accepts(SchemaDocument& document, const Schemas& schemas, const Json& value) {
  document.spend(1 + 4 * schemas.size());
  if ((allowed_types(schemas) & type_of(value)) == 0) return false;
  for (const Json* schema : schemas) {
    if (!accepts_choices(document, *schema, value)) return false;
  }
  if (value.is_number()) return number_range(document, schemas).contains(number_of(value));
  if (value.is_string()) return accepts_string(document, schemas, value.get_ref<const std::string&>());
  if (value.is_array()) return accepts_array(document, schemas, value);
  return !value.is_object() || accepts_object(document, schemas, value);
}

}  // namespace quern::grammar
