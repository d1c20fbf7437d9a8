#include "text/chat/known_dialects.h"

#include <algorithm>

#include "base/strings.h"
#include "text/chat/markers.h"

namespace quern::chat {
namespace {

struct Sections {
  std::string_view reasoning_start;
  std::string_view reasoning_end;
  std::string_view content_start;
  std::string_view content_end;
};

constexpr Sections kThink = {"<think>\n", "\n</think>\n\n"};
constexpr Sections kKnownSections[] = {
    {"<think>", "</think>", "<response>", "</response>"},  // Granite 3
    kThink,
    {"<|channel>thought\n", "<channel|>"},                                                         // Gemma 4
    {"[THINK]", "[/THINK]"},                                                                       // Mistral
    {"<|inner_prefix|>", "<|inner_suffix|>"},                                                      // Apertus
    {"Here are my reasoning steps:\n", "\n[BEGIN FINAL RESPONSE]\n", "", "[END FINAL RESPONSE]"},  // Apriel
};

// In these texts, @ is the tool's name.
std::string marker(std::string_view text) { return replaced(text, "@", {&kNameHole, 1}); }

// The recipient may come before or after the channel, and the type of the arguments is optional.
void add_harmony_variants(Dialect& dialect) {
  for (const std::string_view channel : {"commentary", "analysis"}) {
    for (const std::string_view type : {" <|constrain|>json", "<|constrain|>json", " json", ""}) {
      dialect.calls.heads.push_back(marker(fmt::format("<|channel|>{} to=functions.@{}<|message|>", channel, type)));
      dialect.calls.heads.push_back(marker(fmt::format(" to=functions.@<|channel|>{}{}<|message|>", channel, type)));
    }
  }
  dialect.content_starts.emplace_back("<|channel|>commentary<|message|>");
  dialect.content_starts.emplace_back("<|channel|>final <|constrain|>json<|message|>");
}

}  // namespace

bool guess_reasoning(Dialect& dialect, std::string_view prompts, const Tokenizer& tokenizer) {
  const auto is_shown = [prompts](const Sections& known) {
    return (has(prompts, trim(known.reasoning_start)) || has(prompts, trim(known.reasoning_end))) &&
           has(prompts, known.content_start);
  };
  const auto has_token = [&tokenizer](const Sections& known) {
    return known.content_start.empty() && tokenizer.find(trim(known.reasoning_end));
  };
  const Sections* found = std::ranges::find_if(kKnownSections, is_shown);
  if (found == std::end(kKnownSections)) found = std::ranges::find_if(kKnownSections, has_token);
  const bool is_known = found != std::end(kKnownSections);
  const Sections& sections = is_known ? *found : kThink;
  dialect.reasoning_start = sections.reasoning_start;
  dialect.reasoning_end = sections.reasoning_end;
  if (!sections.content_start.empty()) dialect.content_starts.emplace_back(sections.content_start);
  if (!sections.content_end.empty()) dialect.content_ends.emplace_back(sections.content_end);
  return is_known;
}

CallSyntax guess_calls(std::string_view offer, const Tokenizer& tokenizer) {
  if (tokenizer.find("<|tool_call_start|>") || has(offer, "List of tools: ")) {  // LFM2
    return {.heads = {marker("<|tool_call_start|>[@")},
            .arguments = ArgumentSyntax::kPython,
            .next = marker(", @"),
            .close = "]<|tool_call_end|>"};
  }
  if (has(offer, "<|tool_call|>")) {  // Granite 3
    return {.heads = {marker(R"(<|tool_call|>[{"name": "@", "arguments": )")},
            .tail = "}",
            .next = marker(R"(, {"name": "@", "arguments": )"),
            .close = "]"};
  }
  return commonest_calls();
}

CallSyntax commonest_calls() {
  const std::string head = marker("<tool_call>\n{\"name\": \"@\", \"arguments\": ");
  return {.heads = {head}, .tail = "}\n</tool_call>", .next = "\n" + head};
}

void add_variants(Dialect& dialect) {
  Names& heads = dialect.calls.heads;
  const std::string head(trim_start(heads[0]));
  if (head.starts_with("to=functions.") || head.starts_with("<|channel|>")) add_harmony_variants(dialect);
  // Qwen3-Coder often leaves out the outer tag.
  if (head.starts_with("<tool_call>\n<function=")) heads.push_back(head.substr(head.find("<function=")));
  if (head == marker(R"({"name": "@", "parameters": )")) {  // Llama 3
    const std::string typed = R"({"type": "function", )" + head.substr(1);
    heads.insert(heads.end(), {typed, "<|python_tag|>" + head, "<|python_tag|>" + typed});
  }
}

}  // namespace quern::chat
