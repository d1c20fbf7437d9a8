#include "text/grammar/schema_reader.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/error.h"
#include "base/json_parse.h"
#include "text/grammar/pattern.h"
#include "text/grammar/schema_references.h"

namespace quern::grammar {
namespace {

constexpr int kMaxChain = 32;

using Kind = Choice::Kind;

bool is_string(const Json& value) { return value.is_string(); }
bool is_type_name(const Json& value) { return value.is_string() && types_named(value) != 0; }
bool is_finite(const Json& value) { return value.is_number() && std::isfinite(value.get<double>()); }
bool is_count(const Json& value) { return type_of(value) == kInteger && value.get<double>() >= 0; }

bool is_list_of(const Json& value, bool (*test)(const Json&)) {
  return value.is_array() && std::all_of(value.begin(), value.end(), test);
}

const std::string& text_of(const Json& value) { return value.get_ref<const std::string&>(); }
const Json::object_t& members_of(const Json& value) { return value.get_ref<const Json::object_t&>(); }

// One member of a schema.
struct Keyword {
  bool is(std::initializer_list<std::string_view> names) const { return std::ranges::count(names, name) > 0; }
  const Json* beside(std::string_view other) const { return find_member(*schema.source, other); }

  Schema& schema;
  std::string_view name;
  const Json& value;
};

class SchemaReader {
 public:
  SchemaReader(SchemaDocument& document, const Json& root) : document_(document), references_(document, root) {
    const Json* draft = find_member(root, "$schema");
    is_draft_3_ = draft != nullptr && draft->is_string() && text_of(*draft).find("draft-03") != std::string::npos;
  }

  const Schema& read(const Json& root) {
    const Schema* result = reach(root, nullptr, document_.name());
    for (size_t done = 0; done < reached_.size();) {
      Schema& schema = *reached_[done++];
      if (schema.source == nullptr) continue;
      for (const auto& [name, value] : members_of(*schema.source)) read_keyword({schema, name, value});
    }
    for (Schema* schema : reached_) check_chain(*schema, 1);
    return *result;
  }

 private:
  Schema* reach(const Json& source, const Schema* parent, std::string step) {
    if (source.is_boolean()) return source.get<bool>() ? document_.anything() : document_.nothing();
    Schema*& known = schema_of_[&source];
    if (known != nullptr) return known;
    Schema& schema = document_.new_schema(parent, std::move(step));
    if (source.is_object()) {
      schema.source = &source;
    } else {
      document_.give_up(schema, "", fmt::format("must be an object, not {}", source.type_name()));
    }
    reached_.push_back(&schema);
    return known = &schema;
  }

  Schema* reach(const Keyword& keyword) { return reach(keyword.value, &keyword.schema, std::string(keyword.name)); }

  Schema* reach(const Keyword& keyword, std::string_view step, const Json& source) {
    return reach(source, &keyword.schema, fmt::format("{}/{}", keyword.name, step));
  }

  std::vector<Schema*> reach_each(const Keyword& keyword) {
    std::vector<Schema*> parts;
    for (const Json& part : keyword.value) parts.push_back(reach(keyword, std::to_string(parts.size()), part));
    return parts;
  }

  // A schema that stands for a part of a keyword's meaning.
  Schema& derive(const Keyword& keyword, Types types) {
    Schema& schema = document_.new_schema(&keyword.schema, "");
    schema.types = types;
    schema.beyond_type = true;
    reached_.push_back(&schema);
    return schema;
  }

  void give_up(const Keyword& keyword, std::string_view reason) {
    document_.give_up(keyword.schema, keyword.name, reason);
  }

  bool require(const Keyword& keyword, bool holds, std::string_view what) {
    if (!holds) give_up(keyword, fmt::format("it must be {}", what));
    return holds;
  }

  void read_keyword(const Keyword& keyword) {
    document_.spend(4);
    if (read_general(keyword)) return;
    const Types about = read_for_number(keyword)   ? kNumber
                        : read_for_string(keyword) ? kString
                        : read_for_array(keyword)  ? kArray
                        : read_for_object(keyword) ? kObject
                                                   : Types{0};
    keyword.schema.beyond_type |= about != 0;
    // Formats such as int32 are about numbers.
    if (keyword.name != "format") keyword.schema.implied |= about;
  }

  // Each of these returns whether the keyword was one of its own.
  bool read_general(const Keyword& keyword) {
    const auto& [schema, name, value] = keyword;
    if (name == "type") {
      schema.typed =
          require(keyword, is_type_name(value) || is_list_of(value, is_type_name), "a JSON type or a list of them");
      if (schema.typed) schema.types = types_named(value);
    } else if (name == "const") {
      keep_values(schema, {&value});
    } else if (name == "enum") {
      if (!require(keyword, value.is_array(), "an array")) return true;
      Values values;
      for (const Json& item : value) values.push_back(&item);
      keep_values(schema, values);
    } else if (name == "$ref") {
      if (require(keyword, value.is_string(), "a string")) read_reference(keyword);
    } else if (keyword.is({"allOf", "anyOf", "oneOf"})) {
      if (!require(keyword, value.is_array(), "an array of schemas")) return true;
      if (name == "allOf") {
        schema.all_of = reach_each(keyword);
      } else {
        document_.add_choice(schema, name == "oneOf" ? Kind::kOne : Kind::kAny, name, reach_each(keyword));
      }
    } else if (name == "not") {
      document_.add_choice(schema, Kind::kNone, name, {reach(keyword)});
    } else if (name == "if") {
      read_condition(keyword);
    } else if (keyword.is({"$dynamicRef", "$recursiveRef"}) ||
               (is_draft_3_ && keyword.is({"extends", "disallow", "divisibleBy"}))) {
      give_up(keyword, "this keyword is not supported");
    } else {
      return false;
    }
    return true;
  }

  void keep_values(Schema& schema, const Values& values) {
    Values kept;
    std::set<std::string> keys;
    for (const Json* value : values) {
      std::string key = document_.key_of(*value);
      if (schema.values && !schema.canonical_values.contains(key)) continue;
      if (keys.insert(std::move(key)).second) kept.push_back(value);
    }
    schema.values = std::move(kept);
    schema.canonical_values = std::move(keys);
    schema.beyond_type = true;
  }

  void read_reference(const Keyword& keyword) {
    const std::string& reference = text_of(keyword.value);
    if (const Json* target = references_.find(*keyword.schema.source, reference)) {
      keyword.schema.target =
          reach(*target, nullptr, reference.starts_with('#') ? document_.name() + reference.substr(1) : reference);
    } else {
      give_up(keyword, fmt::format("'{}' is not within this schema", reference));
    }
  }

  void read_condition(const Keyword& keyword) {
    std::vector<Schema*> parts = {reach(keyword)};
    for (const std::string_view name : {"then", "else"}) {
      const Json* branch = keyword.beside(name);
      parts.push_back(branch != nullptr ? reach({keyword.schema, name, *branch}) : document_.anything());
    }
    document_.add_choice(keyword.schema, Kind::kIf, keyword.name, std::move(parts));
  }

  void read_count(const Keyword& keyword, Bounds& bounds) {
    if (!require(keyword, is_count(keyword.value), "a whole number, 0 or more")) return;
    // No reply comes near two billion items or characters.
    const int count = static_cast<int>(std::min<double>(keyword.value.get<double>(), kUnbounded - 1));
    (keyword.name.starts_with("min") ? bounds.min : bounds.max) = count;
  }

  bool read_for_number(const Keyword& keyword) {
    const auto& [schema, name, value] = keyword;
    if (name == "multipleOf") {
      if (!require(keyword, is_finite(value) && value.get<double>() > 0, "a number above 0")) return true;
      if (const std::optional<NumberStep> step = NumberStep::of(number_of(value))) {
        schema.range.steps = {*step};
      } else {
        give_up(keyword, fmt::format("it must have up to {} decimal places, and be at most {} without its point",
                                     NumberStep::kMaxPlaces, NumberStep::kMaxUnits));
      }
      return true;
    }
    const bool is_low = keyword.is({"minimum", "exclusiveMinimum"});
    if (!is_low && !keyword.is({"maximum", "exclusiveMaximum"})) return false;
    // In draft 4, the exclusive keywords are flags on the others.
    const bool exclusive = name.starts_with("exclusive");
    if ((exclusive && value.is_boolean()) || !require(keyword, is_finite(value), "a number")) return true;
    const Json* flag = keyword.beside(is_low ? "exclusiveMinimum" : "exclusiveMaximum");
    NumberRange range;
    (is_low ? range.low : range.high) = {number_of(value), exclusive || (flag != nullptr && *flag == true)};
    schema.range.narrow(range);
    return true;
  }

  bool read_for_string(const Keyword& keyword) {
    const auto& [schema, name, value] = keyword;
    if (keyword.is({"minLength", "maxLength"})) {
      read_count(keyword, schema.length);
    } else if (name == "pattern") {
      if (require(keyword, value.is_string(), "a string")) read_pattern(keyword);
    } else if (name == "format" && require(keyword, value.is_string(), "a string")) {
      const std::optional<std::string> source = format_pattern(text_of(value));
      if (source) schema.strictest_patterns.push_back(document_.pattern(*source, schema, name));
      return source.has_value();
    } else {
      return false;
    }
    return true;
  }

  // ECMAScript, Python and Rust disagree on whether a few characters are white space. If that matters to a pattern,
  // this gives the texts without them, and else null.
  const Automaton* undisputed_texts(const Keyword& keyword, const std::string& pattern) {
    if (pattern.find("\\s") == std::string::npos && pattern.find("\\S") == std::string::npos) return nullptr;
    return document_.pattern(R"(^[^\x1c-\x1f\x85\uFEFF]*$)", keyword.schema, keyword.name);
  }

  void read_pattern(const Keyword& keyword) {
    const auto& [schema, name, value] = keyword;
    schema.pattern = document_.pattern(text_of(value), schema, name);
    if (const Automaton* texts = undisputed_texts(keyword, text_of(value))) schema.strictest_patterns.push_back(texts);
  }

  bool read_for_array(const Keyword& keyword) {
    const auto& [schema, name, value] = keyword;
    // Drafts before 2020 give the first items as `items` and the rest as `additionalItems`.
    const auto has_old_tuple = [&keyword] {
      return keyword.beside("items") != nullptr && keyword.beside("items")->is_array();
    };
    if (keyword.is({"minItems", "maxItems"})) {
      read_count(keyword, schema.item_count);
    } else if (name == "prefixItems" && has_old_tuple()) {
      give_up(keyword, "`items` is an array too");
    } else if (name == "prefixItems" || (name == "items" && value.is_array())) {
      if (!require(keyword, value.is_array(), "an array of schemas")) return true;
      for (const Schema* item : reach_each(keyword)) schema.first_items.push_back(item);
    } else if (name == "items" || (name == "additionalItems" && has_old_tuple())) {
      schema.later_items = reach(keyword);
    } else if (name == "unevaluatedItems") {
      schema.unevaluated_items = reach(keyword);
    } else if (name == "uniqueItems") {
      schema.unique_items = require(keyword, value.is_boolean(), "true or false") && value.get<bool>();
    } else if (name == "contains") {
      read_contains(keyword);
    } else {
      return false;
    }
    return true;
  }

  // An array contains a match unless all of its items fail.
  void read_contains(const Keyword& keyword) {
    const Json* least = keyword.beside("minContains");
    if (keyword.beside("maxContains") != nullptr)
      document_.give_up(keyword.schema, "maxContains", "a grammar does not count matches");
    if (least != nullptr && *least == 0) return;
    if (least != nullptr && *least != 1) document_.give_up(keyword.schema, "minContains", "it must be 0 or 1");
    Schema& failing = derive(keyword, kAnyType);
    document_.add_choice(failing, Kind::kNone, keyword.name, {reach(keyword)});
    Schema& all_failing = derive(keyword, kArray);
    all_failing.later_items = &failing;
    document_.add_choice(keyword.schema, Kind::kNone, keyword.name, {&all_failing});
  }

  bool read_for_object(const Keyword& keyword) {
    const auto& [schema, name, value] = keyword;
    if (keyword.is({"minProperties", "maxProperties"})) {
      read_count(keyword, schema.member_count);
    } else if (name == "required") {
      if (!require(keyword, is_list_of(value, is_string), "an array of strings")) return true;
      for (const Json& item : value) schema.required.emplace_back(text_of(item));
    } else if (keyword.is({"properties", "patternProperties"})) {
      if (!require(keyword, value.is_object(), "an object of schemas")) return true;
      for (const auto& [key, member] : members_of(value)) read_property(keyword, key, member);
      schema.lists_properties |= name == "properties";
    } else if (name == "additionalProperties") {
      if (schema.other_properties == nullptr) schema.other_properties = reach(keyword);
    } else if (name == "unevaluatedProperties") {
      schema.unevaluated_properties = reach(keyword);
    } else if (name == "propertyNames") {
      schema.property_names = reach(keyword);
    } else if (keyword.is({"dependencies", "dependentRequired", "dependentSchemas"})) {
      if (require(keyword, value.is_object(), "an object")) read_dependencies(keyword);
    } else {
      return false;
    }
    return true;
  }

  void read_property(const Keyword& keyword, const std::string& key, const Json& source) {
    Schema& schema = keyword.schema;
    document_.spend(4);
    if (keyword.name == "properties") {
      schema.property_order.emplace_back(key);
      schema.properties[key] = reach(keyword, key, source);
    } else if (const Automaton* keys = document_.pattern(key, schema, keyword.name)) {
      schema.pattern_properties.emplace_back(keys, reach(keyword, key, source));
      if (const Automaton* names = undisputed_texts(keyword, key)) schema.undisputed_names = names;
    } else {
      schema.other_properties = document_.anything();  // any name may be one that the pattern matches
    }
  }

  // That one property needs another rules out the objects with the first and without the second.
  void read_dependencies(const Keyword& keyword) {
    std::vector<Schema*> ruled_out;
    for (const auto& dependency : members_of(keyword.value)) {
      const auto having_it = [&] {
        Schema& schema = derive(keyword, kObject);
        schema.required = {dependency.first};
        return &schema;
      };
      const Json& needs = dependency.second;
      if (needs.is_object() || needs.is_boolean()) {
        document_.add_choice(keyword.schema, Kind::kIf, keyword.name,
                             {having_it(), reach(keyword, dependency.first, needs), document_.anything()});
      } else if (require(keyword, needs.is_string() || is_list_of(needs, is_string),
                         "made of schemas or lists of names")) {
        for (const Json& name : needs) {  // a lone name iterates as itself
          Schema* lacking = ruled_out.emplace_back(having_it());
          lacking->property_order = {text_of(name)};
          lacking->properties[text_of(name)] = document_.nothing();
        }
      }
    }
    if (!ruled_out.empty()) document_.add_choice(keyword.schema, Kind::kNone, keyword.name, std::move(ruled_out));
  }

  // Returns the length of the longest chain of schemas from this one that apply to the same value.
  int check_chain(Schema& schema, int depth) {
    int& known = heights_[&schema];
    if (known > 0) return known;
    known = -1;
    int height = 1;
    const auto follow = [&](Schema*& next, std::string_view keyword) {
      const bool loops = heights_[next] < 0;
      const int through = loops || depth == kMaxChain ? kMaxChain + 1 : 1 + check_chain(*next, depth + 1);
      if (through <= kMaxChain) {
        height = std::max(height, through);
        return;
      }
      document_.give_up(schema, keyword,
                        loops ? "it leads back to itself with no value in between"
                              : fmt::format("more than {} schemas in a row apply to one value", kMaxChain));
      next = document_.anything();
    };
    if (schema.target != nullptr) follow(schema.target, "$ref");
    for (Schema*& part : schema.all_of) follow(part, "allOf");
    for (Choice* choice : schema.choices) {
      for (Schema*& part : choice->parts) follow(part, choice->keyword);
    }
    return known = height;
  }

  SchemaDocument& document_;
  SchemaReferences references_;
  bool is_draft_3_ = false;
  std::vector<Schema*> reached_;
  std::unordered_map<const Json*, Schema*> schema_of_;
  std::unordered_map<const Schema*, int> heights_;  // 0 until known, and -1 while being found
};

}  // namespace

const Schema& read_schema(SchemaDocument& document, const Json& root) {
  if (is_too_deep(root))
    fail("the schema at {} is nested deeper than the limit of {}", document.name(), kMaxInputJsonDepth);
  return SchemaReader(document, root).read(root);
}

}  // namespace quern::grammar
