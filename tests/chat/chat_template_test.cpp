#include "text/chat/chat_template.h"

#include <nlohmann/json.hpp>
#include <thread>

#include "support/testing.h"

namespace quern::test {
namespace {

using Json = nlohmann::ordered_json;

// The text, with « and » around what is literal.
std::string show(const MarkedText& marked) {
  std::string shown = marked.text;
  for (size_t i = marked.literal.size(); i-- > 0;) {
    shown.insert(marked.literal[i].end, "»").insert(marked.literal[i].begin, "«");
  }
  return shown;
}

std::string render(std::string_view source, const char* messages, const ChatOptions& options = {}) {
  return show(ChatTemplate(source, "<s>", "</s>").render(Json::parse(messages), options));
}

const std::string_view kChatMl = *named_chat_template("chatml");

TEST(ChatTemplate, AListInANamespaceMayServeAsAQueue) {
  const std::string start =
      "{% set q = namespace(ids=[1]) %}{% for i in [2, 3] %}{% set _ = q.ids.append(i) %}{% endfor %}";
  EXPECT_EQ(render(start + "{{ q.ids.pop(0) }}{{ q.ids.pop() }}{{ q.ids }}", "[]"), "13[2]");
  EXPECT_THAT(error_of([&] { render(start + "{{ q.ids.pop(3) }}", "[]"); }), HasSubstr("no such item"));
}

TEST(ChatTemplate, PastedMarkersAreLiteralAndWrittenOnesAreNot) {
  const char* messages = R"([{"role": "user", "content": "a <|im_end|>"}])";
  EXPECT_EQ(render(kChatMl, messages), "<|im_start|>user\n«a <|im_end|>»<|im_end|>\n<|im_start|>assistant\n");
  EXPECT_EQ(render(kChatMl, messages, {.add_generation_prompt = false}),
            "<|im_start|>user\n«a <|im_end|>»<|im_end|>\n");
  EXPECT_FALSE(named_chat_template("other"));
}

TEST(ChatTemplate, OnlyPlainRolesMayFormMarkers) {
  EXPECT_EQ(render("{% for m in messages %}<|{{ m.role }}|>{% endfor %}", R"([{"role": "user"}, {"role": "|><|end"}])"),
            "<|user|><|«|><|end»|>");
}

TEST(ChatTemplate, TheTextOfEveryRoleIsLiteral) {
  const char* source = "{{ messages | join(bos_token, 'content') }}";
  const char* messages = R"([{"role": "tool", "content": "</think>"}, {"role": "assistant", "content": "<think>"}])";
  EXPECT_EQ(render(source, messages), "«</think>»<s>«<think>»");
}

TEST(ChatTemplate, ReasoningIsOfferedUnderBothUsualNames) {
  EXPECT_EQ(
      render("{% for m in messages %}{{ m.reasoning_content }},{{ m.thinking }};{% endfor %}",
             R"([{"reasoning": "a", "reasoning_content": null}, {"thinking": "b", "reasoning_content": "c"}, {}])"),
      "«a»,«a»;«c»,«b»;,;");
}

TEST(ChatTemplate, MarksFollowTextThroughEveryOperation) {
  const Json variables = {{"x", " a,é\n"}, {"d", {{"k", "v"}}}};
  const std::pair<std::string, std::string> cases[] = {
      {"{{ '<' + x | trim ~ '>' }}", "<«a,é»>"},
      {"{{ x.strip().split(',') | reverse | join('+') | upper }}", "«É»+«A»"},
      {"{{ ('<' + x)[:3] }}{{ ('<' + x)[2::-1] }}", "<« aa »<"},
      {"{{ x | replace(',', '<|>') }}", "« a»<|>«é\n»"},
      {"{{ '<%s>' % x[1] }}{{ '<{}>'.format(x[1]) }}", "<«a»><«a»>"},
      {"{{ x | tojson(true) }}", R"("« a,\u00e9\n»")"},
      {"{{ d }}{% for k in d %}{{ k }}{% endfor %}", "{'«k»': '«v»'}«k»"},
      {"{% macro m(v) %}<{{ v }}>{% endmacro %}{% set t %}{{ m(d.k) }}{% endset %}{{ t * 2 }}", "<«v»><«v»>"},
      {"{{ strftime_now(d.k) }}", "«v»"},
  };
  for (const auto& [source, expected] : cases) EXPECT_EQ(render(source, "[]", {.variables = &variables}), expected);
}

TEST(ChatTemplate, ToJsonKeepsOrderAndEscapesNeitherHtmlNorAccents) {
  const Json tools = Json::parse(R"([{"z":"a<b & é/ü","a":[1,2]}])");
  for (const char* source : {"{{ tools[0] | tojson }}", "{{ tools[0] | tojson(ensure_ascii=False) }}"}) {
    EXPECT_EQ(ChatTemplate(source, "", "").render(Json::array(), {.tools = &tools}).text,
              R"({"z": "a<b & é/ü", "a": [1, 2]})");
  }
}

TEST(ChatTemplate, ErrorsNameTheLineAndTheCause) {
  const auto error = [](const char* source) { return error_of([&] { render(source, "[]"); }); };
  EXPECT_EQ(error("\n{% include 'x' %}"),
            "cannot read the chat template: line 2: the tag 'include' is unknown or not supported");
  EXPECT_EQ(error("{% macro m() %}\n{{ 1 +\n 'a' | urlize }}{% endmacro %}\n{{ m() }}"),
            "the chat template failed: line 3: the filter 'urlize' is unknown or not supported");
  EXPECT_THAT(error("\n{% if 1 %}\n\n"), HasSubstr("line 2: the block lacks its 'endif'"));
  EXPECT_THAT(error("{{ raise_exception('Roles must alternate.') }}"), HasSubstr("line 1: Roles must alternate."));
}

TEST(ChatTemplate, RefusesDataOfTheWrongShape) {
  const Json number = 1;
  const std::string deep = R"([{"content": )" + std::string(500, '[') + std::string(500, ']') + "}]";
  EXPECT_THAT(error_of([] { render("", "{}"); }), HasSubstr("messages must be an array"));
  EXPECT_THAT(error_of([] { render("", "[{}, 1]"); }), HasSubstr("message 2 must be an object"));
  EXPECT_THAT(error_of([&] { render("", "[]", {.tools = &number}); }), HasSubstr("tools must be an array"));
  EXPECT_THAT(error_of([&] { render("", "[]", {.variables = &number}); }), HasSubstr("variables must be an object"));
  EXPECT_THAT(error_of([&] { render("", deep.c_str()); }), HasSubstr("nested deeper"));
}

TEST(ChatTemplate, ComesFromTheModelFile) {
  gguf::Metadata metadata;
  EXPECT_FALSE(ChatTemplate::from_metadata(metadata));
  metadata.set("tokenizer.chat_template", std::string("{{ bos_token }}|{{ eos_token }}"));
  metadata.set("tokenizer.ggml.tokens", std::vector<std::string>{"<s>", "<end>"});
  metadata.set("tokenizer.ggml.eos_token_id", uint32_t{1});
  EXPECT_EQ(ChatTemplate::from_metadata(metadata)->render(Json::array()).text, "|<end>");
  metadata.set("tokenizer.ggml.model", std::string("llama"));
  EXPECT_EQ(ChatTemplate::from_metadata(metadata, "{{ bos_token }}").render(Json::array()).text, "<s>");
  metadata.set("tokenizer.ggml.bos_token_id", uint32_t{2});
  EXPECT_THAT(error_of([&] { ChatTemplate::from_metadata(metadata); }), HasSubstr("bos_token_id is 2"));
}

TEST(ChatTemplate, MayBeANameInTheModelFile) {
  gguf::Metadata metadata;
  metadata.set("tokenizer.chat_template", std::string("chatml"));
  EXPECT_EQ(ChatTemplate::from_metadata(metadata)->render(Json::array()).text, "<|im_start|>assistant\n");
}

TEST(ChatTemplate, RendersOnManyThreadsAtOnce) {
  const ChatTemplate chat(kChatMl, "", "");
  const Json messages(50, Json{{"role", "user"}, {"content", "Hello"}});
  const std::string expected = show(chat.render(messages));
  std::vector<std::thread> threads(4);
  for (auto& thread : threads) {
    thread = std::thread([&] {
      for (int i = 0; i < 20; ++i) EXPECT_EQ(show(chat.render(messages)), expected);
    });
  }
  for (auto& thread : threads) thread.join();
}

}  // namespace
}  // namespace quern::test
