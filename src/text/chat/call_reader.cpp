#include "text/chat/call_reader.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/json_parse.h"
#include "text/chat/call_markers.h"
#include "text/chat/value_reader.h"
#include "text/grammar/json_values.h"
#include "text/grammar/notation.h"

namespace quern::chat {
namespace {

using grammar::find_member;
using grammar::Json;
using grammar::Schemas;
using grammar::Types;

const Json* find_function(const ReplyFormat& format, std::string_view name) {
  if (!format.tools) return nullptr;
  for (const Json& tool : *format.tools) {
    const Json* function = find_member(tool, "function");
    const Json* own = function != nullptr ? find_member(*function, "name") : nullptr;
    if (own != nullptr && own->is_string() && own->get_ref<const std::string&>() == name) return function;
  }
  return nullptr;
}

// Adds every schema that may apply along with these. A tool's schema has not been checked, so nothing is assumed.
Schemas with_alternatives(const Json& root, Schemas schemas) {
  constexpr size_t kMaxSchemas = 256;
  for (size_t i = 0; i < schemas.size(); ++i) {
    const auto add = [&schemas](const Json* schema) {
      if (schema != nullptr && schemas.size() < kMaxSchemas && std::ranges::count(schemas, schema) == 0) {
        schemas.push_back(schema);
      }
    };
    for (const std::string_view keyword : {"anyOf", "oneOf", "allOf"}) {
      if (const Json* options = find_member(*schemas[i], keyword)) {
        for (const Json& option : *options) add(&option);
      }
    }
    if (const Json* reference = find_member(*schemas[i], "$ref"); reference != nullptr && reference->is_string()) {
      add(grammar::find_reference(root, reference->get_ref<const std::string&>()));
    }
  }
  return schemas;
}

// The types that a parameter's schema mentions, or 0.
Types parameter_types(const Json* function, std::string_view name) {
  const Json* root = function != nullptr ? find_member(*function, "parameters") : nullptr;
  if (root == nullptr) return 0;
  Schemas declared;
  Schemas undeclared;
  for (const Json* schema : with_alternatives(*root, {root})) {
    const Json* properties = find_member(*schema, "properties");
    if (const Json* own = properties != nullptr ? find_member(*properties, name) : nullptr) declared.push_back(own);
    if (const Json* other = find_member(*schema, "additionalProperties")) undeclared.push_back(other);
  }
  Types types = 0;
  for (const Json* schema : with_alternatives(*root, declared.empty() ? undeclared : declared)) {
    if (const Json* names = find_member(*schema, "type")) types |= grammar::types_named(*names);
    types |= grammar::listed_types(*schema);
  }
  return types;
}

Types type_of_json(std::string_view json) {
  switch (json[0]) {
    case '"': return grammar::kString;
    case '{': return grammar::kObject;
    case '[': return grammar::kArray;
    case 'n': return grammar::kNull;
    case 't':
    case 'f': return grammar::kBoolean;
    default: return json.find_first_of(".eE") == std::string_view::npos ? grammar::kInteger : grammar::kFraction;
  }
}

// XML parameters have no quotes, so only the schema tells 42 from "42".
std::string typed_parameter(std::string_view text, Types types) {
  if (text.starts_with('\n')) text.remove_prefix(1);
  if (text.ends_with('\n')) text.remove_suffix(1);
  ValueReader reader(text);
  if (std::optional<std::string> json = reader.value(); json && reader.at_end()) {
    const Types found = type_of_json(*json);
    if (found != grammar::kString && ((types & grammar::kString) == 0 || (types & found) != 0)) return std::move(*json);
  }
  return to_text(text);
}

class CallReader {
 public:
  CallReader(std::string_view text, const ReplyFormat& format, bool marked)
      : reader_(text), format_(format), marked_(marked) {}

  std::vector<ToolCall> read() && {
    const auto is_unfit = [this](const ToolCall& call) {
      return call.name.empty() || !call.arguments.starts_with('{') || (!marked_ && !find_function(format_, call.name));
    };
    if (!read_any() || !reader_.at_end() || std::ranges::any_of(calls_, is_unfit)) return {};
    return std::move(calls_);
  }

 private:
  bool read_any() {
    if (format_.calls == CallSyntax::kGemma4) return reader_.take(kGemmaCall) && read_name_and_object();
    if (reader_.take(kFunctionStart)) return read_xml();
    if (!reader_.take("[")) return read_one();
    do {
      if (!read_one()) return false;
    } while (reader_.take(","));
    return reader_.take("]");
  }

  bool read_one() {
    if (reader_.take("{")) return read_json();
    return format_.calls == CallSyntax::kLfm2 ? read_python() : read_name_and_object();
  }

  bool read_json() {
    const auto members = reader_.members(':', "}");
    if (!members) return false;
    ToolCall& call = calls_.emplace_back();
    if (marked_) call.arguments = "{}";
    for (const auto& [key, json] : *members) {
      const std::optional<std::string> text = ValueReader(json).string();
      if (key == "name") call.name = text.value_or("");
      if (key == "id") call.id = text.value_or("");
      if (key != "arguments" && key != "parameters") continue;
      // Some models write the arguments as the API gives them, in a string.
      ValueReader inner(text ? *text : json);
      call.arguments = inner.value().value_or("");
      if (!inner.at_end()) return false;
    }
    return true;
  }

  bool read_python() {
    const std::string name(reader_.name());
    const auto members = reader_.take("(") ? reader_.members('=', ")") : std::nullopt;
    if (members) calls_.push_back({name, json_object(*members)});
    return members.has_value();
  }

  bool read_name_and_object() {
    ToolCall& call = calls_.emplace_back();
    call.name = reader_.name();
    if (reader_.take(kMistralId)) call.id = reader_.name();
    reader_.take(kMistralArguments);
    call.arguments = reader_.value().value_or("");
    return true;
  }

  bool read_xml() {
    const std::string name(reader_.name());
    if (!reader_.take(">")) return false;
    const Json* function = find_function(format_, name);
    ValueReader::Members members;
    while (reader_.take(grammar::kParameterStart)) {
      const auto key = reader_.until(">");
      const auto text = reader_.until(grammar::kParameterEnd);
      if (!key || !text) return false;
      members.emplace_back(*key, typed_parameter(*text, parameter_types(function, *key)));
    }
    calls_.push_back({name, json_object(members)});
    return reader_.take(kFunctionEnd);
  }

  ValueReader reader_;
  const ReplyFormat& format_;
  bool marked_;
  std::vector<ToolCall> calls_;
};

}  // namespace

std::vector<ToolCall> read_calls(std::string_view text, const ReplyFormat& format, bool marked) {
  return CallReader(text, format, marked).read();
}

}  // namespace quern::chat
