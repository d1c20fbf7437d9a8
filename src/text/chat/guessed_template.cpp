#include "text/chat/guessed_template.h"

#include "base/strings.h"
#include "text/chat/chat_template.h"

namespace quern {
namespace {

constexpr std::string_view kGemma3 = R"({{- bos_token }}
{%- for message in messages %}
  {%- if message.role == 'system' %}{{ raise_exception('there is no system role') }}{% endif %}
  {{- '<start_of_turn>' + ('model' if message.role == 'assistant' else 'user') + '\n' }}
  {{- message.content | trim + '<end_of_turn>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<start_of_turn>model\n' }}{% endif %})";

constexpr std::string_view kGemma4 = R"({{- bos_token }}
{%- for message in messages %}
  {{- '<|turn>' + ('model' if message.role == 'assistant' else message.role) + '\n' }}
  {{- message.content | trim + '<turn|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|turn>model\n' }}{% endif %})";

constexpr std::string_view kLlama3 = R"({{- bos_token }}
{%- for message in messages %}
  {{- '<|start_header_id|>' + message.role + '<|end_header_id|>\n\n' + message.content | trim + '<|eot_id|>' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|start_header_id|>assistant<|end_header_id|>\n\n' }}{% endif %})";

constexpr std::string_view kMistral = R"({{- bos_token }}
{%- for message in messages %}
  {%- if message.role == 'system' %}{{ '[SYSTEM_PROMPT]' + message.content + '[/SYSTEM_PROMPT]' }}
  {%- elif message.role == 'assistant' %}{{ message.content + eos_token }}
  {%- else %}{{ '[INST]' + message.content + '[/INST]' }}
  {%- endif %}
{%- endfor %})";

constexpr std::string_view kHarmony = R"(
{{- '<|start|>system<|message|>Reasoning: ' + (reasoning_effort or 'medium') }}
{{- '\n\n# Valid channels: analysis, commentary, final. Channel must be included for every message.<|end|>' }}
{%- if tools %}
  {{- '<|start|>developer<|message|># Tools\n\n## functions\n\n' }}
  {%- for tool in tools %}{{ tool.function | tojson + '\n' }}{% endfor %}
  {{- '<|end|>' }}
{%- endif %}
{%- for message in messages %}
  {%- if message.role == 'assistant' %}
    {%- if message.reasoning_content and (message.tool_calls or loop.last) %}
      {{- '<|start|>assistant<|channel|>analysis<|message|>' + message.reasoning_content + '<|end|>' }}
    {%- endif %}
    {%- for call in message.tool_calls or [] %}
      {{- '<|start|>assistant to=functions.' + call.function.name + '<|channel|>commentary json<|message|>' }}
      {{- call.function.arguments | tojson + '<|call|>' }}
    {%- else %}
      {{- '<|start|>assistant<|channel|>final<|message|>' + message.content + '<|end|>' }}
    {%- endfor %}
  {%- elif message.role == 'tool' %}
    {{- '<|start|>functions.' + (message.name or 'tool') + ' to=assistant<|channel|>commentary<|message|>' }}
    {{- message.content + '<|end|>' }}
  {%- else %}
    {{- '<|start|>' + ('developer' if message.role == 'system' else 'user') + '<|message|>' + message.content + '<|end|>' }}
  {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|start|>assistant' }}{% endif %})";

// A model that has ChatML's markers beside these was tuned on ChatML.
constexpr std::pair<std::string_view, GuessedTemplate> kByMarker[] = {
    {"<start_of_turn>", {"Gemma 3's format", kGemma3}},
    {"<|turn>", {"Gemma 4's format", kGemma4}},
    {"<|start_header_id|>", {"Llama 3's format", kLlama3}},
    {"[SYSTEM_PROMPT]", {"Mistral's format", kMistral}},
    {"<|constrain|>", {"Harmony", kHarmony}},
};

}  // namespace

GuessedTemplate guess_template(const gguf::Metadata& metadata) {
  if (const Names* tokens = metadata.texts("tokenizer.ggml.tokens"); tokens && !contains(*tokens, "<|im_start|>")) {
    for (const auto& [marker, guess] : kByMarker) {
      if (contains(*tokens, marker)) return guess;
    }
  }
  return {"ChatML", *named_chat_template("chatml")};
}

}  // namespace quern
