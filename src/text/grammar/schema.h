// A JSON schema once it has been read: the keywords of every draft, in one form.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/grammar/builder.h"
#include "text/grammar/json_values.h"
#include "text/grammar/numbers.h"

namespace quern::grammar {

struct Schema;

// Schemas that one value must satisfy together.
using AllOf = std::vector<const Schema*>;

// A keyword that applies other schemas to the same value, not all of which are to hold.
struct Choice {
  enum class Kind : uint8_t {
    kAny,
    kOne,
    kNone,
    kIf,  // the parts are `if`, `then` and `else`
  };

  Kind kind;
  const Schema* owner;
  std::string_view keyword;
  std::vector<Schema*> parts;
  bool contested = false;  // some value has had to be steered away from one of the parts
};

// Names are views of the JSON, and the pointers lead into the same SchemaDocument.
struct Schema {
  const Json* source = nullptr;  // null if it stands for a part of some keyword's meaning
  const Schema* parent = nullptr;
  std::string step;  // from the parent, or the whole path

  Schema* target = nullptr;  // of $ref
  std::vector<Schema*> all_of;

  Types types = kAnyType;
  bool typed = false;        // by the keyword `type`
  Types implied = 0;         // the types that its other keywords are about
  bool beyond_type = false;  // whether anything below is set

  std::vector<Choice*> choices;
  std::optional<Values> values;
  std::set<std::string> canonical_values;

  NumberRange range;

  Bounds length;
  const Automaton* pattern = nullptr;
  std::vector<const Automaton*> strictest_patterns;  // which only some validators need, such as that of a format

  Bounds item_count;
  AllOf first_items;
  const Schema* later_items = nullptr;
  const Schema* unevaluated_items = nullptr;
  bool unique_items = false;

  Bounds member_count;
  bool lists_properties = false;
  std::vector<std::string_view> property_order;
  std::map<std::string_view, const Schema*> properties;
  std::vector<std::pair<const Automaton*, const Schema*>> pattern_properties;
  const Automaton* undisputed_names = nullptr;  // if validators read one of those patterns differently
  const Schema* other_properties = nullptr;
  const Schema* unevaluated_properties = nullptr;
  const Schema* property_names = nullptr;
  std::vector<std::string_view> required;
};

// The first of the schemas in which a field is set, or null.
template <class Member>
const Schema* first_with(const AllOf& schemas, Member Schema::* field) {
  for (const Schema* schema : schemas) {
    if (schema->*field) return schema;
  }
  return nullptr;
}

}  // namespace quern::grammar
