// A small template for each shape in which models write calls and reasoning.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "text/chat/conversation.h"
#include "text/chat/markers.h"
#include "tokenizer/vocabularies.h"

namespace quern::test {

// What sets one family's template apart. All but `markers` are Jinja.
struct Family {
  std::string call;                        // for one call `c` with function `f`; empty if the template ignores calls
  Texts markers;                           // control tokens
  std::string turn = "{{ m.content }}@@";  // for an assistant's message `m`, with @@ for its calls
  std::string opening;                     // the end of the generation prompt
  std::string check;                       // for every message
};

// A loop over the arguments `k` and `v`, in which VALUE is a string as it is and anything else as JSON.
inline std::string each_argument(std::string_view text) {
  return "{% for k, v in f.arguments | items %}" +
         chat::replaced(text, "VALUE", "{{ v if v is string else v | tojson }}") + "{% endfor %}";
}

inline Family mistral(const std::string& call) {
  return {"{{ raise_exception('id') if c.id | length != 9 }}" + call, {"[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"}};
}

inline const Family kQwen = {
    "<tool_call>{{ '\\n' }}{{ f | tojson }}{{ '\\n' }}</tool_call>{{ '\\n' if not loop.last }}",
    {"<think>", "</think>"},
    "{% if m.reasoning_content %}<think>{{ '\\n' ~ m.reasoning_content ~ '\\n' }}</think>{{ '\\n\\n' }}{% endif %}"
    "{{ m.content }}@@",
    "{{ '<think>\\n\\n</think>\\n\\n' if enable_thinking is false }}"};
inline const Family kQwenXml = {
    "<tool_call>{{ '\\n' }}<function={{ f.name }}>{{ '\\n' }}" +
        each_argument("<parameter={{ k }}>{{ '\\n' }}VALUE{{ '\\n' }}</parameter>{{ '\\n' }}") +
        "</function>{{ '\\n' }}</tool_call>",
    {"<think>", "</think>", "<tool_call>", "</tool_call>"},
    "<think>{{ '\\n' ~ m.reasoning_content ~ '\\n' }}</think>{{ '\\n\\n' }}{{ m.content }}@@",
    "{{ '<think>\\n' }}",
    "{{ raise_exception('late') if m.role == 'system' and not loop.first }}"};
inline const Family kLfm = {"", {"<|tool_call_start|>", "<|tool_call_end|>"}};
inline const Family kPythonList = {
    "{{ f.name }}(" + each_argument("{{ k }}={{ v | tojson if v is string else v }}{{ ', ' if not loop.last }}") +
        "){{ ', ' if not loop.last }}",
    {"<|run|>", "<|ran|>"},
    "{{ m.content }}{% if m.tool_calls %}<|run|>[@@]<|ran|>{% endif %}"};
inline const Family kLlama = {R"({"name": "{{ f.name }}", "parameters": {{ f.arguments | tojson }}})",
                              {"<|python_tag|>"},
                              "{{ m.content if not m.tool_calls }}@@",
                              "",
                              "{{ raise_exception('one') if m.tool_calls and m.tool_calls | length > 1 }}"};
inline const Family kGemma = {
    "<|tool_call>call:{{ f.name }}{{ '{' }}" +
        each_argument(R"({{ k }}:{% if v is string %}<|"|>{{ v }}<|"|>{% else %}VALUE{% endif %})"
                      "{{ ',' if not loop.last }}") +
        "}<tool_call|>",
    {"<|tool_call>", "<tool_call|>", "<|\"|>", "<|channel>", "<channel|>"}};
inline const Family kJsonList = {
    R"({"name": "{{ f.name }}", "arguments": {{ f.arguments | tojson }}, "id": "{{ c.id }}"}{{ ', ' if not loop.last }})",
    {"[TOOL_CALLS]"},
    "{{ m.content }}{% if m.tool_calls %}[TOOL_CALLS][@@]{% endif %}"};
inline const Family kNameFirst = mistral("[TOOL_CALLS]{{ f.name }}[ARGS]{{ f.arguments | tojson }}");
inline const Family kNameAndId = mistral("[TOOL_CALLS]{{ f.name }}[CALL_ID]{{ c.id }}[ARGS]{{ f.arguments | tojson }}");
inline const Family kNumbered = {
    "<|one|>functions.{{ f.name }}:{{ loop.index0 }}<|with|>{{ f.arguments | tojson }}<|done|>",
    {"<|many|>", "<|one|>", "<|with|>", "<|done|>", "<|no_more|>"},
    "{{ m.content }}{% if m.tool_calls %}<|many|>@@<|no_more|>{% endif %}"};
inline const Family kKeysAndValues = {"<do>{{ f.name }}" + each_argument("<k>{{ k }}</k><v>VALUE</v>") + "</do>",
                                      {"<muse>", "</muse>", "<k>", "</k>", "<v>", "</v>"},
                                      "<muse>{{ m.reasoning_content }}</muse>{{ m.content }}@@",
                                      "<muse>{{ '</muse>' if not enable_thinking }}"};
inline const Family kTypedTags = {
    R"(<|x|use tool="{{ f.name }}">)" +
        each_argument(R"(<|x|set key="{{ k }}" text="{{ 'yes' if v is string else 'no' }}">VALUE</|x|set>)") +
        "</|x|use>",
    {"|x|"},
    "{{ m.content }}{% if m.tool_calls %}<|x|uses>@@</|x|uses>{% endif %}"};
// Each part of a turn is a message with a header, as in Harmony.
inline const Family kChannels = {
    " to=functions.{{ f.name }}<|channel|>commentary json<|message|>{{ f.arguments | tojson }}"
    "{{ '<|break|>assistant' if not loop.last }}",
    {"<|channel|>", "<|message|>", "<|break|>", "<|constrain|>"},
    "{% if m.thinking %}<|channel|>analysis<|message|>{{ m.thinking }}<|break|>assistant{% endif %}"
    "{% if m.tool_calls %}@@{% else %}<|channel|>final<|message|>{{ m.content }}{% endif %}",
    "",
    "{{ raise_exception('both') if m.tool_calls and m.content and m.thinking }}"
    "{{ raise_exception('markers') if '<|channel|>' in m.content }}"};
// The header names the recipient, and a call names it again.
inline const Family kRecipients = {R"( for={{ f.name }}<|says|><ask tool="{{ f.name }}">)" +
                                       each_argument(R"(<arg name="{{ k }}">VALUE</arg>)") +
                                       "</ask>{{ '<|break|>' if not loop.last }}",
                                   {"<|says|>", "<|break|>"},
                                   "{% if m.thinking %} for=me<|says|>{{ m.thinking }}<|break|>{% endif %}"
                                   "{% if m.tool_calls %}@@{% else %} for=you<|says|>{{ m.content }}{% endif %}"};

inline std::vector<Family> families_with_calls() {
  return {kQwen,      kQwenXml,  kPythonList,    kLlama,     kGemma,    kJsonList,  kNameFirst,
          kNameAndId, kNumbered, kKeysAndValues, kTypedTags, kChannels, kRecipients};
}

inline std::string template_of(const Family& family) {
  const std::string calls = "{% for c in m.tool_calls or [] %}{% set f = c.function %}" + family.call + "{% endfor %}";
  return "{% for t in tools or [] %}{{ t.function.name }};{% endfor %}{% for m in messages %}" + family.check +
         "<|im_start|>{{ m.role }}{{ ' ' ~ m.tool_call_id if m.tool_call_id }}\n{% if m.role == 'assistant' %}" +
         chat::replaced(family.turn, "@@", calls) +
         "{% else %}{{ m.content }}{% endif %}<|im_end|>\n{% endfor %}"
         "{% if add_generation_prompt %}<|im_start|>assistant\n" +
         family.opening + "{% endif %}";
}

inline const nlohmann::ordered_json& sample_tools() {
  static const auto tools = nlohmann::ordered_json::parse(R"([
    {"type": "function", "function": {"name": "sky", "parameters": {"type": "object", "required": ["city", "days"],
      "properties": {"city": {"type": "string", "maxLength": 4}, "days": {"type": "integer", "minimum": 1, "maximum": 9},
        "unit": {"enum": ["1", "C"]}, "wind": {"type": "boolean"},
        "at": {"type": "array", "maxItems": 2, "items": {"properties": {"x y": {"type": ["null", "number"]}}}}}}}},
    {"type": "function", "function": {"name": "now"}}])");
  return tools;
}

inline constexpr std::string_view kQuestion = R"([{"role": "user", "content": "Hi"}])";

struct ChatModel {
  explicit ChatModel(const Family& family) : ChatModel(template_of(family), family.markers) {}
  // Two of its tokens reach past the end of a tag.
  ChatModel(std::string_view source, const Texts& markers)
      : tokenizer(VocabularyBuilder("gpt2")
                      .set("pre", std::string("gpt-2"))
                      .merge({"z z"})
                      .add({">z", ">Ċ"})
                      .add({"<|im_start|>", "<|im_end|>"}, kControl)
                      .add(markers, kControl)
                      .build()),
        builder(ChatTemplate(source, "", ""), tokenizer) {}

  ChatPrompt build(std::string_view messages, const PromptOptions& options = {}) const {
    return builder.build(nlohmann::ordered_json::parse(messages), options);
  }

  Tokenizer tokenizer;
  PromptBuilder builder;
};

}  // namespace quern::test
