#include "text/chat/template_traits.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/chat/call_markers.h"

namespace quern::chat {
namespace {

using Json = nlohmann::ordered_json;

// Each text is a word that no template holds.
constexpr std::string_view kSamples = R"({
  "s": {"role": "system", "content": "ZqRules"},
  "S": {"role": "system", "content": "ZqReminder"},
  "u": {"role": "user", "content": "ZqQuestion"},
  "U": {"role": "user", "content": "ZqFollowUp"},
  "a": {"role": "assistant", "content": "ZqAnswer"},
  "r": {"role": "assistant", "content": "ZqAnswer", "reasoning_content": "ZqThought"},
  "c": {"role": "assistant", "content": "", "tool_calls": [
    {"id": "abcdefgh1", "type": "function", "function": {"name": "zq_tool", "arguments": {"key": "ZqValue"}}}]},
  "C": {"role": "assistant", "content": "", "tool_calls": [
    {"id": "abcdefgh1", "type": "function", "function": {"name": "zq_tool", "arguments": {"key": "ZqValue"}}},
    {"id": "abcdefgh2", "type": "function", "function": {"name": "zq_tool", "arguments": {"key": "ZqSecond"}}}]},
  "t": {"role": "tool", "content": "ZqResult", "tool_call_id": "abcdefgh1", "name": "zq_tool"},
  "tools": [{"type": "function", "function": {"name": "zq_tool", "description": "A tool.", "parameters": {
    "type": "object", "properties": {"key": {"type": "string", "description": "A key."}}, "required": ["key"]}}}]
})";

class Prober {
 public:
  explicit Prober(const ChatTemplate& chat_template) : template_(chat_template), samples_(Json::parse(kSamples)) {
    needs_tools_ = render("u").empty();
  }

  // Each letter names a sample message. The result is empty if the template fails.
  std::string render(std::string_view letters, bool tools = false, bool thinking = true) const {
    Json messages = Json::array();
    for (const char letter : letters) messages.push_back(samples_.at(std::string(1, letter)));
    const Json variables = {{"enable_thinking", thinking}};
    try {
      const Json* offered = tools || needs_tools_ ? &samples_.at("tools") : nullptr;
      return template_.render(messages, {.tools = offered, .variables = &variables}).text;
    } catch (const Error&) {
      return {};
    }
  }

 private:
  const ChatTemplate& template_;
  Json samples_;
  bool needs_tools_ = false;
};

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

// Empty unless `first` is there, and reaches to the end unless `second` follows.
std::string_view between(std::string_view text, std::string_view first, std::string_view second) {
  if (!has(text, first)) return {};
  text.remove_prefix(text.find(first) + first.size());
  return text.substr(0, text.find(second));
}

CallSyntax syntax_of(std::string_view call) {
  const auto has_start = [&](CallSyntax syntax) { return has(call, call_markers(syntax).start); };
  for (const CallSyntax syntax : {CallSyntax::kLfm2, CallSyntax::kGemma4, CallSyntax::kMistral}) {
    if (has_start(syntax)) return syntax;
  }
  if (has_start(CallSyntax::kQwenXml) && has(call, "<function=zq_tool>")) return CallSyntax::kQwenXml;
  const std::string_view inside = between(call, call_markers(CallSyntax::kQwenJson).start, "zq_tool");
  if (has(inside, "{") && has(inside, "\"name\"")) return CallSyntax::kQwenJson;
  return has(call, R"({"name": "zq_tool", "parameters")") ? CallSyntax::kLlama3 : CallSyntax::kNone;
}

void find_tool_traits(const Prober& prober, const Tokenizer& tokenizer, TemplateTraits& traits) {
  const std::string offer = prober.render("u", true);
  const std::string history = prober.render("uct", true);
  const std::string_view call = between(history, "ZqQuestion", "ZqResult");
  traits.shows_tools = has(offer, "zq_tool");
  traits.shows_calls = has(call, "ZqValue");
  traits.shows_parallel_calls = !traits.shows_calls || has(prober.render("uCt", true), "ZqSecond");
  traits.shows_results = has(history, "ZqResult");

  if (traits.shows_calls) {
    traits.calls = syntax_of(call);
    if (has(call, kMistralArguments)) {
      traits.mistral_form = has(call, kMistralId) ? MistralForm::kIdAndArguments : MistralForm::kArguments;
    }
  } else if (tokenizer.find(call_markers(CallSyntax::kLfm2).start) || has(offer, "List of tools: ")) {
    traits.calls = CallSyntax::kLfm2;
  } else {
    // Any model can be asked for the commonest syntax.
    traits.calls = CallSyntax::kQwenJson;
    traits.shows_tools = traits.shows_tools && has(offer, call_markers(traits.calls).start);
    traits.shows_results = traits.shows_results && traits.shows_tools;
  }
}

void find_reasoning_traits(const Prober& prober, const Tokenizer& tokenizer, TemplateTraits& traits) {
  constexpr CallMarkers kKnown[] = {
      {"<think>", "</think>"}, {"<|channel>thought", "<channel|>"}, {"[THINK]", "[/THINK]"}};
  const std::string shown = prober.render("ur") + prober.render("u") + prober.render("u", false, false);
  const CallMarkers* found = std::ranges::find_if(kKnown, [&](const auto& known) { return has(shown, known.start); });
  if (found == std::end(kKnown)) {
    found = std::ranges::find_if(kKnown, [&](const auto& known) { return tokenizer.find(known.end).has_value(); });
  }
  traits.reasons = found != std::end(kKnown);
  traits.reasoning_start = (traits.reasons ? *found : kKnown[0]).start;
  traits.reasoning_end = (traits.reasons ? *found : kKnown[0]).end;
}

std::vector<Token> find_turn_markers(const Prober& prober, const Tokenizer& tokenizer) {
  const auto is_marker = [&](Token token) {
    const std::string_view text = tokenizer.piece(token, true);
    const bool in_brackets =
        text.size() > 4 && ((text[0] == '<' && text.back() == '>') || (text[0] == '[' && text.back() == ']'));
    return (tokenizer.is_control(token) || in_brackets) && !tokenizer.ends_generation(token);
  };
  const std::string text = prober.render("uaU");
  std::vector<Token> markers;
  for (const auto gap : {between(text, "ZqQuestion", "ZqAnswer"), between(text, "ZqAnswer", "ZqFollowUp")}) {
    const std::vector<Token> tokens = tokenizer.encode(gap, {.add_special = false});
    if (const auto first = std::ranges::find_if(tokens, is_marker); first != tokens.end()) markers.push_back(*first);
  }
  return markers;
}

}  // namespace

TemplateTraits::TemplateTraits(const ChatTemplate& chat_template, const Tokenizer& tokenizer) {
  const Prober prober(chat_template);
  shows_system = has(prober.render("su"), "ZqRules");
  shows_later_system = has(between(prober.render("suaSU"), "ZqAnswer", "ZqFollowUp"), "ZqReminder");
  needs_alternation = prober.render("uU").empty();
  find_tool_traits(prober, tokenizer, *this);
  find_reasoning_traits(prober, tokenizer, *this);
  turn_markers = find_turn_markers(prober, tokenizer);
}

}  // namespace quern::chat
