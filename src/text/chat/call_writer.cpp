#include "text/chat/call_writer.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/json_parse.h"
#include "text/chat/markers.h"

namespace quern::chat {
namespace {

using Json = nlohmann::ordered_json;
using Spell = std::function<std::string(std::string_view)>;

std::string spaced(const Json& value, bool python) {
  if (python && value.is_null()) return "None";
  if (python && value.is_boolean()) return value.get<bool>() ? "True" : "False";
  if (!value.is_structured()) return to_text(value);
  std::string items;
  for (auto item = value.begin(); item != value.end(); ++item) {
    if (item != value.begin()) items += ", ";
    if (value.is_object()) items += to_text(item.key()) + ": ";
    items += spaced(*item, python);
  }
  return value.is_object() ? "{" + items + "}" : "[" + items + "]";
}

std::string write_arguments(const CallSyntax& syntax, const Json& arguments, const Spell& spell) {
  const bool python = syntax.arguments == ArgumentSyntax::kPython;
  if (!python && syntax.arguments != ArgumentSyntax::kTags) return spaced_json(arguments);
  const ParameterTags& tags = syntax.tags;
  std::string text;
  for (const auto& [key, value] : arguments.get_ref<const Json::object_t&>()) {
    if (!text.empty()) text += python ? ", " : tags.separator;
    if (python) {
      text += fmt::format("{}={}", key, spaced(value, true));
    } else {
      const std::string& middle = value.is_string() ? tags.middles.front() : tags.middles.back();
      text += fmt::format("{}{}{}{}{}", spell(tags.start), key, spell(middle),
                          value.is_string() ? value.get<std::string>() : spaced_json(value), spell(tags.end));
    }
  }
  return python ? "(" + text + ")" : text;
}

std::string fill(std::string_view marker, const Json& call, size_t number, const Spell& spell) {
  std::string text;
  for (size_t at = marker.find_first_of(kHoles); at != std::string_view::npos; at = marker.find_first_of(kHoles)) {
    text += spell(marker.substr(0, at));
    text += marker[at] == kNumberHole
                ? std::to_string(number)
                : (marker[at] == kIdHole ? call.at("id") : call.at("function").at("name")).get<std::string>();
    marker.remove_prefix(at + 1);
  }
  return text + spell(marker);
}

}  // namespace

std::string spaced_json(const Json& value) { return spaced(value, false); }

std::string write_calls(const CallSyntax& syntax, const Json& calls, const Spell& spell) {
  const std::string_view first = trim_start(syntax.heads[0]);
  const std::string next = syntax.next.empty() ? fmt::format("{}\n{}", syntax.close, first) : syntax.next;
  std::string text;
  for (size_t number = 0; number < calls.size(); ++number) {
    const Json& call = calls[number];
    text += fill(number == 0 ? first : next, call, number, spell);
    text += write_arguments(syntax, call.at("function").at("arguments"), spell);
    text += fill(syntax.tail, call, number, spell);
  }
  return text + spell(syntax.close);
}

}  // namespace quern::chat
