#include "text/grammar/json_values.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json_parse.h"
#include "base/strings.h"

namespace quern::grammar {
namespace {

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

Types listed_types(const Json& schema) {
  if (const Json* only = find_member(schema, "const")) return type_of(*only);
  Types types = 0;
  if (const Json* values = find_member(schema, "enum")) {
    for (const Json& value : *values) types |= type_of(value);
  }
  return types;
}

ExactNumber number_of(const Json& value) {
  if (value.is_number_unsigned()) return value.get<uint64_t>();
  if (value.is_number_integer()) return value.get<int64_t>();
  return value.get<double>();
}

std::string canonical(const Json& value) {
  if (value.is_string())
    return fmt::format("{}\"{}", value.get_ref<const std::string&>().size(), value.get_ref<const std::string&>());
  if (value.is_number()) return fmt::format("{}{};", number_of(value) < 0 ? "-" : "", number_of(value).digits());
  if (!value.is_structured()) return value.dump();
  std::vector<std::string> parts;
  for (auto item = value.begin(); item != value.end(); ++item) {
    parts.push_back((value.is_object() ? canonical(item.key()) : "") + canonical(*item));
  }
  if (value.is_object()) std::ranges::sort(parts);
  std::string text = value.is_object() ? "{" : "[";
  for (const std::string& part : parts) text += part;
  return text + "]";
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

bool is_too_deep(const Json& value, int depth) {
  if (!value.is_structured()) return false;
  return depth == kMaxInputJsonDepth ||
         std::any_of(value.begin(), value.end(), [&](const Json& item) { return is_too_deep(item, depth + 1); });
}

void check_depth(const Field& field) {
  if (is_too_deep(field.json())) field.reject(fmt::format("is nested deeper than the limit of {}", kMaxInputJsonDepth));
}

}  // namespace quern::grammar
