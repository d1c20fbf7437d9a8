#include "text/grammar/schema_document.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json_parse.h"
#include "base/strings.h"
#include "text/grammar/pattern.h"
#include "text/grammar/schema_facts.h"

namespace quern::grammar {
namespace {

constexpr int kMaxChain = 32;
constexpr int kMaxStep = 1000;
constexpr size_t kMaxSteps = 5'000'000;

// Annotations, and keywords whose value may be anything.
constexpr std::string_view kUnchecked[] = {
    "const",     "$defs",           "definitions",      "$schema",       "$id",           "$anchor",    "$comment",
    "title",     "description",     "default",          "example",       "examples",      "deprecated", "readOnly",
    "writeOnly", "contentEncoding", "contentMediaType", "contentSchema", "discriminator", "nullable"};

bool is_type_name(const Json& value) { return value.is_string() && types_named(value) != 0; }

bool is_count(const Json& value) {
  return value.is_number() && value.get<double>() >= 0 && value.get<double>() == std::floor(value.get<double>());
}

// The same for equal values, and seldom for others.
std::string key_of(const Json& value) {
  if (value.is_string()) return value.get_ref<const std::string&>();
  return value.is_number() ? fmt::format("{}", value.get<double>() + 0.0) : value.type_name();  // -0 becomes 0
}

// Undoes the escapes of a URI and then those of a JSON pointer.
std::string unescape(std::string_view step) {
  std::string name;
  while (!step.empty()) {
    char byte = step[0];
    step.remove_prefix(1);
    if (byte == '%') {
      byte = static_cast<char>(take_hex(step, 2).value_or('%'));
    } else if (byte == '~' && !step.empty()) {
      byte = step[0] == '1' ? '/' : '~';
      step.remove_prefix(1);
    }
    name += byte;
  }
  return name;
}

bool is_too_deep(const Json& value, int depth = 0) {
  if (!value.is_structured()) return false;
  return depth == kMaxInputJsonDepth ||
         std::any_of(value.begin(), value.end(), [&](const Json& item) { return is_too_deep(item, depth + 1); });
}

}  // namespace

void check_depth(const Field& field) {
  if (is_too_deep(field.json())) field.reject(fmt::format("is nested deeper than the limit of {}", kMaxInputJsonDepth));
}

const Json* find_member(const Json& object, std::string_view name) {
  if (!object.is_object()) return nullptr;
  for (const auto& [key, value] : object.get_ref<const Json::object_t&>()) {
    if (key == name) return &value;
  }
  return nullptr;
}

const Json* find_reference(const Json& root, std::string_view reference) {
  if (reference != "#" && !reference.starts_with("#/")) return nullptr;
  const Json* found = &root;
  for (std::string_view rest = reference.substr(1); found != nullptr && !rest.empty();) {
    const size_t end = std::min(rest.find('/', 1), rest.size());
    const std::string name = unescape(rest.substr(1, end - 1));
    rest.remove_prefix(end);
    const size_t index = parse_integer<size_t>(name).value_or(SIZE_MAX);
    found = found->is_array() && index < found->size() ? &(*found)[index] : find_member(*found, name);
  }
  return found;
}

SchemaDocument::SchemaDocument(const Json& root, std::string name) : root_(root), name_(std::move(name)) {
  if (is_too_deep(root)) fail("the schema at {} is nested deeper than the limit of {}", name_, kMaxInputJsonDepth);
  reach(root, nullptr, name_);
  for (size_t done = 0; done < reached_.size();) {
    const Json& schema = *reached_[done++];
    if (schema.is_boolean()) continue;
    for (const auto& [keyword, value] : schema.get_ref<const Json::object_t&>()) check_keyword(schema, keyword, value);
  }
  for (const Json* schema : reached_) check_chain(*schema, 1);
}

void SchemaDocument::refuse(const Json& schema, std::string_view keyword, std::string_view reason) const {
  fail("cannot enforce '{}' at {}: {}", keyword, path(schema), reason);
}

std::string SchemaDocument::path(const Json& schema) const {
  const Place& place = places_.at(&schema);
  return place.parent == nullptr ? place.step : path(*place.parent) + "/" + place.step;
}

void SchemaDocument::spend(size_t steps) {
  steps_ += steps;
  if (steps_ > kMaxSteps) fail("the schema at {} takes more than {} steps to work out", name_, kMaxSteps);
}

void SchemaDocument::reach(const Json& schema, const Json* parent, std::string step) {
  if (!places_.try_emplace(&schema, Place{parent, std::move(step)}).second) return;
  if (!schema.is_object() && !schema.is_boolean()) {
    fail("the schema at {} must be an object, not {}", path(schema), schema.type_name());
  }
  spend(10);
  reached_.push_back(&schema);
}

void SchemaDocument::check_keyword(const Json& schema, const std::string& keyword, const Json& value) {
  const auto require = [&](bool holds, std::string_view what) {
    if (!holds) refuse(schema, keyword, fmt::format("it must be {}", what));
  };
  const auto is_list_of = [&value](auto test) {
    return value.is_array() && std::all_of(value.begin(), value.end(), test);
  };
  const auto is = [&](std::initializer_list<std::string_view> names) { return std::ranges::count(names, keyword) > 0; };
  const auto text = [&]() -> const std::string& {
    require(value.is_string(), "a string");
    return value.get_ref<const std::string&>();
  };

  if (is({"allOf", "anyOf", "oneOf", "prefixItems"}) || (keyword == "items" && value.is_array())) {
    require(value.is_array(), "an array of schemas");
    for (size_t i = 0; i < value.size(); ++i) reach(value[i], &schema, fmt::format("{}/{}", keyword, i));
  } else if (is({"items", "additionalProperties", "additionalItems", "propertyNames"})) {
    reach(value, &schema, keyword);
  } else if (is({"properties", "patternProperties"})) {
    require(value.is_object(), "an object of schemas");
    for (const auto& [name, member] : value.get_ref<const Json::object_t&>()) {
      reach(member, &schema, fmt::format("{}/{}", keyword, name));
      if (keyword == "patternProperties") pattern(name, schema, keyword);
    }
  } else if (keyword == "$ref") {
    const Json* target = places_.at(&schema).target = find_reference(root_, text());
    if (target == nullptr) refuse(schema, keyword, fmt::format("'{}' is not a path within this schema", text()));
    reach(*target, nullptr, name_ + text().substr(1));
  } else if (keyword == "type") {
    require(is_type_name(value) || is_list_of(is_type_name), "a JSON type or a list of them");
  } else if (keyword == "enum") {
    require(value.is_array(), "an array");
  } else if (keyword == "required") {
    require(is_list_of([](const Json& name) { return name.is_string(); }), "an array of strings");
  } else if (is({"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"})) {
    require(is_count(value), "a whole number, 0 or more");
  } else if (is({"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"})) {
    require(value.is_number() && std::isfinite(value.get<double>()), "a number");
  } else if (keyword == "multipleOf") {
    require(is_count(value) && value.get<double>() >= 1 && value.get<double>() <= kMaxStep,
            fmt::format("a whole number from 1 to {}", kMaxStep));
  } else if (keyword == "pattern") {
    pattern(text(), schema, keyword);
  } else if (keyword == "format") {
    if (!format_pattern(text())) refuse(schema, keyword, fmt::format("the format '{}' is not supported", text()));
  } else if (keyword == "uniqueItems") {
    if (!value.is_boolean() || value.get<bool>()) refuse(schema, keyword, "a grammar cannot compare items");
  } else if (!keyword.starts_with("x-") && std::ranges::count(kUnchecked, keyword) == 0) {
    refuse(schema, keyword, "this keyword is not supported");
  }
}

// Whatever follows $ref, allOf, anyOf and oneOf may recurse freely once this has passed.
int SchemaDocument::check_chain(const Json& schema, int depth) {
  Place& place = places_.at(&schema);
  if (place.height > 0) return place.height;
  place.height = -1;
  int height = 1;
  const auto follow = [&](const Json& next, std::string_view keyword) {
    if (places_.at(&next).height < 0) refuse(schema, keyword, "it leads back to itself with no value in between");
    if (depth < kMaxChain) height = std::max(height, 1 + check_chain(next, depth + 1));
    if (depth == kMaxChain || height > kMaxChain) {
      refuse(schema, keyword, fmt::format("more than {} schemas in a row apply to one value", kMaxChain));
    }
  };
  if (place.target != nullptr) follow(*place.target, "$ref");
  for (const std::string_view keyword : {"allOf", "anyOf", "oneOf"}) {
    if (const Json* options = find_member(schema, keyword)) {
      for (const Json& option : *options) follow(option, keyword);
    }
  }
  return place.height = height;
}

void SchemaDocument::add(Schemas& schemas, const Json& schema) {
  spend(1 + schemas.size());
  if (std::ranges::count(schemas, &schema) > 0) return;
  const Json* target = places_.at(&schema).target;
  // A bare reference adds nothing, and without it all uses of a definition share one rule.
  if (target == nullptr || schema.size() > 1) schemas.push_back(&schema);
  if (target != nullptr) add(schemas, *target);
  if (const Json* all = find_member(schema, "allOf")) {
    for (const Json& part : *all) add(schemas, part);
  }
}

Schemas SchemaDocument::flatten(const Json& schema) {
  Schemas schemas;
  add(schemas, schema);
  return schemas;
}

SchemaDocument::OptionIndex SchemaDocument::index_of(const Json& options) {
  OptionIndex index;
  for (const Json& option : options) {
    const auto values = listed_values(flatten(option));
    if (!values) {
      index.others.push_back(&option);
      continue;
    }
    spend(values->size());
    for (const Json* value : *values) {
      Schemas& listing = index.by_value[key_of(*value)];
      if (listing.empty() || listing.back() != &option) listing.push_back(&option);
    }
  }
  return index;
}

Schemas SchemaDocument::options_for(const Json& options, const Json& value) {
  auto found = indexes_.find(&options);
  if (found == indexes_.end()) found = indexes_.emplace(&options, index_of(options)).first;
  const OptionIndex& index = found->second;
  const auto listing = index.by_value.find(key_of(value));
  Schemas candidates = listing != index.by_value.end() ? listing->second : Schemas();
  candidates.insert(candidates.end(), index.others.begin(), index.others.end());
  spend(candidates.size() / 32);
  return candidates;
}

const Automaton& SchemaDocument::pattern(const std::string& source, const Json& schema, std::string_view keyword) {
  auto found = patterns_.find(source);
  if (found == patterns_.end()) {
    try {
      found = patterns_.emplace(source, pattern_automaton(source)).first;
    } catch (const Error& error) {
      refuse(schema, keyword, error.what());
    }
    spend(4 * found->second.edge_count);
  }
  return found->second;
}

}  // namespace quern::grammar
