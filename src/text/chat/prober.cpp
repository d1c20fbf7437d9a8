#include "text/chat/prober.h"

#include <fmt/chrono.h>

#include "base/error.h"
#include "text/chat/markers.h"

namespace quern::chat {
namespace {

using Json = nlohmann::ordered_json;
using namespace sample;

const Json& sample_tools() {
  static const Json tools = [] {
    const Json text = {{"type", "string"}, {"description", "A text."}};
    const Json parameters = {
        {"type", "object"}, {"properties", {{kKey, text}, {kSecondKey, text}}}, {"required", Json::array({kKey})}};
    Json list = Json::array();
    for (const std::string_view name : {kTool, kSecondTool}) {
      list.push_back({{"type", "function"},
                      {"function", {{"name", name}, {"description", "A tool."}, {"parameters", parameters}}}});
    }
    return list;
  }();
  return tools;
}

Json sample_call(std::string_view name, std::string_view id, const Json& first_value) {
  const Json arguments = {{kKey, first_value}, {kSecondKey, kSecondValue}};
  return {{"id", id}, {"type", "function"}, {"function", {{"name", name}, {"arguments", arguments}}}};
}

Json sample_message(char letter, const Json& first_value, std::string_view id) {
  const auto among = [letter](std::string_view letters) { return letters.find(letter) != std::string_view::npos; };
  if (among("sS")) return {{"role", "system"}, {"content", letter == 's' ? kRules : kReminder}};
  if (among("uU")) return {{"role", "user"}, {"content", letter == 'u' ? kQuestion : kFollowUp}};
  if (among("t")) return {{"role", "tool"}, {"content", kResult}, {"name", kTool}, {"tool_call_id", id}};
  Json message = {{"role", "assistant"}, {"content", among("arkK") ? kAnswer : ""}};
  if (among("rRK")) message["reasoning_content"] = kThought;
  if (!among("ar")) message["tool_calls"].push_back(sample_call(kTool, id, first_value));
  if (among("C")) message["tool_calls"].push_back(sample_call(kSecondTool, kSecondId, kOtherValue));
  return message;
}

}  // namespace

const Json* TemplateNeeds::supply(const Json* offered, Json& variables, std::time_t now) const {
  static const Json none = Json::array();
  if (tools_as_text && !variables.contains("functions")) variables["functions"] = (offered ? *offered : none).dump(2);
  if (tools_as_text && !variables.contains("datetime"))
    variables["datetime"] = fmt::format("{:%b %d %Y}", fmt::gmtime(now));
  return offered == nullptr && tools ? &none : offered;
}

void switch_thinking(Json& variables, bool on) {
  variables["enable_thinking"] = on;
  if (!variables.contains("thinking")) variables["thinking"] = on;
}

Prober::Prober(const ChatTemplate& chat_template) : template_(chat_template) {
  find_needs();
  find_shape();
}

void Prober::find_needs() {
  const auto works = [this](bool tools) { return !render("u", {.tools = tools, .generation_prompt = true}).empty(); };
  for (const TemplateNeeds tried : {TemplateNeeds{}, {.tools = true}, {.tools_as_text = true}, {}}) {
    needs = tried;
    if (works(false)) break;
  }
  takes_tools_ = works(true);
}

void Prober::find_shape() {
  shape.reasoning_always = render("ua").empty() && !render("ur").empty();
  if (!has(render("ur") + render("uR"), kThought)) {
    shape.reasoning_as_part = true;
    // A template that does not know parts prints them as Python would.
    const std::string text = reply("ur");
    shape.reasoning_as_part = has(text, kThought) && has(text, kAnswer) && !has(between(text, kThought), "type");
  }
  for (const int form : {0, 1, 2, 3, 0}) {
    shape.arguments_as_text = (form & 1) != 0;
    shape.null_beside_calls = (form & 2) != 0;
    if (has(reply("uc"), kValue)) break;
  }

  const std::string call = reply("uc");
  const bool refuses_long_ids = !call.empty() && render("uc", {.id = "call_zqzqzqzqzqzqzqzq"}).empty();
  if (refuses_long_ids || has(call, "[TOOL_CALLS]")) shape.ids = IdForm::kShort;
  if (has(call, fmt::format("functions.{}:", kTool)) || (has(call, kId) && !has(call, kTool)))
    shape.ids = IdForm::kNamed;
}

std::string Prober::render(std::string_view letters, const Probe& probe) const {
  Json messages = Json::array();
  for (const char letter : letters) messages.push_back(sample_message(letter, probe.first_value, probe.id));
  shape.apply(messages);
  Json variables = probe.variables;
  switch_thinking(variables, probe.thinking);
  const Json* tools = needs.supply(probe.tools && takes_tools_ ? &sample_tools() : nullptr, variables, 0);
  try {
    return template_
        .render(messages,
                {.add_generation_prompt = probe.generation_prompt, .tools = tools, .variables = &variables, .now = 0})
        .text;
  } catch (const Error&) {
    return {};
  }
}

std::string Prober::reply(std::string_view letters, const Probe& probe) const {
  return std::string(between(render(letters, probe), kQuestion));
}

std::string_view between(std::string_view text, std::string_view first, std::string_view second) {
  if (!has(text, first)) return {};
  text.remove_prefix(text.find(first) + first.size());
  return second.empty() ? text : text.substr(0, text.find(second));
}

}  // namespace quern::chat
