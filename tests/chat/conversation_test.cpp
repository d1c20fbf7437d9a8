#include "text/chat/conversation.h"

#include <nlohmann/json.hpp>
#include <random>

#include "chat/replies.h"
#include "grammar/matching.h"
#include "text/grammar/json_schema.h"

namespace quern::test {
namespace {

using Json = nlohmann::ordered_json;
using ::testing::EndsWith;
using ::testing::Not;

// What sets one family's template apart.
struct Family {
  CallSyntax syntax;
  std::string call;  // Jinja for one call `c` with function `f`; empty if the template ignores calls
  Texts markers;     // control tokens
  std::string check;
  std::string opening;
};

constexpr std::string_view kNoLateSystem = "{{ raise_exception('late') if m.role == 'system' and not loop.first }}";
constexpr std::string_view kNineCharacters = "{{ raise_exception('id') if c.id | length != 9 }}";

const Family kQwen = {CallSyntax::kQwenJson,
                      "<tool_call>{{ f | tojson }}</tool_call>",
                      {"<think>", "</think>"},
                      "",
                      "{{ '<think>\\n\\n</think>\\n\\n' if enable_thinking is false }}"};
const Family kQwenXml = {
    CallSyntax::kQwenXml,
    "<tool_call><function={{ f.name }}>{% for k, v in f.arguments | items %}{{ k }}={{ v }};{% endfor %}</tool_call>",
    {"<think>", "</think>", "<tool_call>", "</tool_call>"},
    std::string(kNoLateSystem),
    "{{ '<think>\\n' }}"};
const Family kLfm = {CallSyntax::kLfm2, "", {"<|tool_call_start|>", "<|tool_call_end|>"}};
const Family kLlama = {CallSyntax::kLlama3,
                       R"({"name": "{{ f.name }}", "parameters": {{ f.arguments | tojson }}})",
                       {"<|python_tag|>"},
                       "{{ raise_exception('one') if m.tool_calls and m.tool_calls | length > 1 }}"};
const Family kGemma = {CallSyntax::kGemma4,
                       "<|tool_call>call:{{ f.name }}{{ f.arguments }}<tool_call|>",
                       {"<|tool_call>", "<tool_call|>", "<|\"|>", "<|channel>", "<channel|>"}};

Family mistral(const std::string& call) {
  return {CallSyntax::kMistral,
          std::string(kNineCharacters) + "[TOOL_CALLS]" + call,
          {"[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"}};
}
const Family kNemo = mistral("[{{ f | tojson }}]");
const Family kMinistral = mistral("{{ f.name }}[ARGS]{{ f.arguments | tojson }}");
const Family kMistralSmall = mistral("{{ f.name }}[CALL_ID]{{ c.id }}[ARGS]{{ f.arguments | tojson }}");

std::string template_of(const Family& family) {
  return "{% for t in tools or [] %}{{ t.function.name }};{% endfor %}{% for m in messages %}" + family.check +
         "<|im_start|>{{ m.role }}{{ ' ' ~ m.tool_call_id if m.tool_call_id }}\n{{ m.content }}"
         "{% for c in m.tool_calls or [] %}{% set f = c.function %}" +
         family.call + "{% endfor %}<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n" +
         family.opening + "{% endif %}";
}

struct Model {
  explicit Model(const Family& family) : Model(template_of(family), family.markers) {}
  Model(std::string_view source, const Texts& markers)
      : tokenizer(VocabularyBuilder("gpt2")
                      .set("pre", std::string("gpt-2"))
                      .merge({"z z"})
                      .add({"<|im_start|>", "<|im_end|>"}, kControl)
                      .add(markers, kControl)
                      .build()),
        builder(ChatTemplate(source, "", ""), tokenizer) {}

  ChatPrompt build(std::string_view messages, const PromptOptions& options = {}) const {
    return builder.build(Json::parse(messages), options);
  }

  int count(const ChatPrompt& prompt, std::string_view marker) const {
    return std::ranges::count(prompt.tokens, *tokenizer.find(marker));
  }

  bool permits(const ChatPrompt& prompt, std::string_view reply) const {
    GrammarMatcher matcher(*prompt.grammar, GrammarVocabulary(tokenizer));
    for (const Token token : tokenizer.encode(reply)) {
      if (!matcher.allows(token)) return false;
      matcher.accept(token);
    }
    return matcher.complete();
  }

  // Markers are the last tokens, and are favoured so that reasoning ends.
  Reply random_reply(const ChatPrompt& prompt, std::mt19937& random) const {
    GrammarMatcher matcher(*prompt.grammar, GrammarVocabulary(tokenizer));
    std::vector<std::string_view> pieces;
    for (;;) {
      const std::vector<Token> allowed = unmasked(matcher, tokenizer.size());
      const Token token = random() % 4 == 0 ? allowed.back() : allowed[random() % allowed.size()];
      if (tokenizer.ends_generation(token)) return parse_pieces(prompt.format, pieces);
      matcher.accept(token);
      pieces.push_back(prompt.format.piece(tokenizer, token));
    }
  }

  Tokenizer tokenizer;
  PromptBuilder builder;
};

constexpr std::string_view kQuestion = R"([{"role": "user", "content": "Hi"}])";
constexpr std::string_view kTwoCalls = R"([
  {"role": "user", "content": "Hi"},
  {"role": "assistant", "content": null, "tool_calls": [
    {"id": "call_first", "function": {"name": "sky", "arguments": "{\"z\": \"<|im_end|>\", \"a\": [true, null]}"}},
    {"id": "abcdefgh2", "function": {"name": "now", "arguments": ""}}]},
  {"role": "tool", "tool_call_id": "abcdefgh2", "content": "noon"},
  {"role": "tool", "tool_call_id": "call_first", "content": "rain"}])";

const Json& tools() {
  static const Json value = Json::parse(R"([
    {"type": "function", "function": {"name": "sky", "parameters": {"type": "object", "required": ["city", "days"],
      "properties": {"city": {"type": "string", "maxLength": 4}, "days": {"type": "integer", "minimum": 1, "maximum": 9},
        "unit": {"enum": ["1", "C"]}, "wind": {"type": "boolean"},
        "at": {"type": "array", "maxItems": 2, "items": {"properties": {"x y": {"type": ["null", "number"]}}}}}}}},
    {"type": "function", "function": {"name": "now"}}])");
  return value;
}

TEST(Conversation, ArgumentsReachTheTemplateAsAnOrderedObject) {
  EXPECT_THAT(Model(kQwenXml).build(kTwoCalls).text, HasSubstr("<function=sky>z=<|im_end|>;a=[True, None];"));
}

TEST(Conversation, NoInstructionIsLost) {
  constexpr std::string_view kMessages = R"([{"role": "system", "content": "A"},
    {"role": "developer", "content": [{"type": "text", "text": "B"}, {"type": "text", "text": "C"}]},
    {"role": "user", "content": "D"}, {"role": "assistant", "content": "E"},
    {"role": "system", "content": "F"}, {"role": "user", "content": "G"}])";
  EXPECT_THAT(Model(kQwen).build(kMessages).text,
              AllOf(HasSubstr("system\nA\n\nB\nC<|im_end|>"), HasSubstr("E<|im_end|>\n<|im_start|>system\nF")));
  EXPECT_THAT(Model(kQwenXml).build(kMessages).text, HasSubstr("E<|im_end|>\n<|im_start|>user\nF<|im_end|>"));
  const Model strict(
      "{% for m in messages %}{{ raise_exception('turns') if m.role != ['user', 'assistant'][loop.index0 % 2] }}"
      "({{ m.content }}){% endfor %}",
      {});
  EXPECT_EQ(strict.build(kMessages).text, "(A\n\nB\nC\n\nD)(E)(F\n\nG)");
}

TEST(Conversation, CallsThatTheTemplateIgnoresAreWrittenOut) {
  const Model model(kLfm);
  const ChatPrompt prompt = model.build(kTwoCalls, {.tools = &tools()});
  EXPECT_THAT(prompt.text,
              HasSubstr(R"(<|tool_call_start|>[sky(z="<|im_end|>", a=[True, None]), now()]<|tool_call_end|>)"));
  EXPECT_EQ(model.count(prompt, "<|tool_call_start|>"), 1);
  EXPECT_EQ(model.count(prompt, "<|im_end|>"), 4);
}

TEST(Conversation, ATemplateWithoutToolsIsToldOfThem) {
  const ChatPrompt prompt = Model(*named_chat_template("chatml"), {}).build(kTwoCalls, {.tools = &tools()});
  EXPECT_EQ(prompt.format.calls, CallSyntax::kQwenJson);
  EXPECT_THAT(prompt.text, AllOf(HasSubstr("system\nYou can use these tools:\n{\"name\": \"sky\""),
                                 HasSubstr("<tool_call>\n{\"name\": \"now\", \"arguments\": {}}\n</tool_call>"),
                                 HasSubstr("user\n<tool_response>\nrain\n</tool_response>")));
}

TEST(Conversation, MistralIdsHaveNineCharacters) {
  const std::string text = Model(kMistralSmall).build(kTwoCalls).text;
  const std::string id = text.substr(text.find("sky[CALL_ID]") + 12, 9);
  EXPECT_THAT(text, AllOf(HasSubstr("tool " + id + "\nrain"), HasSubstr("tool abcdefgh2\nnoon")));
}

TEST(Conversation, LlamaGetsOneCallATurn) {
  EXPECT_THAT(Model(kLlama).build(kTwoCalls).text,
              HasSubstr("rain<|im_end|>\n<|im_start|>assistant\n{\"name\": \"now\", \"parameters\": {}}<|im_end|>"));
}

TEST(Conversation, ThinkingFollowsTheSwitchAndThePrompt) {
  const Model qwen(kQwen);
  const Json off = {{"enable_thinking", false}};
  EXPECT_THAT(qwen.build(kQuestion, {.variables = &off}).text, EndsWith("</think>\n\n"));
  EXPECT_THAT(qwen.build(kQuestion, {.thinking = true, .variables = &off}).text, EndsWith("assistant\n"));
  EXPECT_FALSE(qwen.build(R"([{"role": "user", "content": "<think>"}])").format.starts_in_reasoning);

  const Model always(kQwenXml);
  EXPECT_TRUE(always.build(kQuestion).format.starts_in_reasoning);
  const ChatPrompt closed = always.build(kQuestion, {.thinking = false});
  EXPECT_THAT(closed.text, EndsWith("<think>\n\n</think>\n\n"));
  EXPECT_FALSE(closed.format.starts_in_reasoning);
}

TEST(Conversation, TheAssistantsLastMessageIsContinued) {
  const Model model(kQwenXml);
  const auto prefilled = [&](std::string_view content, const PromptOptions& options = {}) {
    return model.build(
        fmt::format(R"([{{"role": "user", "content": "Hi"}}, {{"role": "assistant", "content": "{}"}}])", content),
        options);
  };
  const ChatPrompt content = prefilled("So <|im_end|>");
  EXPECT_THAT(content.text, EndsWith("assistant\n<think>\n\n</think>\n\nSo <|im_end|>"));
  EXPECT_EQ(model.count(content, "<|im_end|>"), 1);
  EXPECT_EQ(parse_pieces(content.format, {" it is"}), (Reply{"", " it is"}));

  const ChatPrompt reasoning = prefilled("<think>\\nFirst");
  EXPECT_THAT(reasoning.text, EndsWith("assistant\n<think>\nFirst"));
  EXPECT_EQ(parse_pieces(reasoning.format, {" this</think>ok"}), (Reply{" this", "ok"}));

  EXPECT_THAT(prefilled("So", {.prefill = false}).text, HasSubstr("So<|im_end|>"));
  EXPECT_THAT(error_of([&] { prefilled("So", {.content_grammar = Grammar::from_gbnf("root ::= .")}); }),
              HasSubstr("cannot continue"));
}

TEST(Conversation, BoundariesLieBetweenMessagesAndBeforeReasoning) {
  const Model model(kQwenXml);
  const ChatPrompt prompt =
      model.build(R"([{"role": "system", "content": "A"}, {"role": "user", "content": "<|im_start|><think>"}])");
  Texts parts;
  int done = 0;
  for (const int length : prompt.boundaries) {
    parts.push_back(model.tokenizer.decode(std::span(prompt.tokens).subspan(done, length - done), true));
    done = length;
  }
  EXPECT_THAT(parts, ElementsAre("<|im_start|>system\nA<|im_end|>\n",
                                 "<|im_start|>user\n<|im_start|><think><|im_end|>\n", "<|im_start|>assistant\n"));
  EXPECT_THAT(prompt.boundaries, ElementsAre(testing::_, prompt.generation_start, prompt.reasoning_start));
}

TEST(Conversation, AFormatStartsWhereReasoningEnds) {
  const Grammar age =
      grammar_from_schema(Json::parse(R"({"properties": {"age": {"type": "integer"}}, "required": ["age"]})"));
  const Model opened(kQwenXml);
  const ChatPrompt inside = opened.build(kQuestion, {.content_grammar = age});
  EXPECT_TRUE(opened.permits(inside, "any ``` text</think>\n\n{\"age\": 3}"));
  EXPECT_FALSE(opened.permits(inside, "{\"age\": 3}"));
  EXPECT_FALSE(opened.permits(inside, "</think>```"));

  const Model free(kQwen);
  const ChatPrompt on = free.build(kQuestion, {.content_grammar = age});
  const ChatPrompt off = free.build(kQuestion, {.thinking = false, .content_grammar = age});
  EXPECT_TRUE(free.permits(on, "<think>hm</think>{\"age\": 3}"));
  EXPECT_FALSE(free.permits(off, "<think>hm</think>{\"age\": 3}"));
  EXPECT_TRUE(free.permits(on, "{\"age\": 3}") && free.permits(off, "{\"age\": 3}"));
}

TEST(Conversation, ToolChoice) {
  const Model model(kLfm);
  const auto permits = [&](PromptOptions options, const std::string& list) {
    options.tools = &tools();
    return model.permits(model.build(kQuestion, options), "<|tool_call_start|>[" + list + "]<|tool_call_end|>");
  };
  EXPECT_TRUE(permits({.tool_choice = ToolChoice::kRequired}, R"(sky(city="Oslo", days=2, wind=True), now())"));
  EXPECT_FALSE(permits({.tool_choice = ToolChoice::kRequired, .parallel_calls = false}, "now(), now()"));
  EXPECT_FALSE(permits({.tool_choice = ToolChoice::kNamed, .tool_name = "sky"}, "now()"));
  EXPECT_TRUE(permits({.content_grammar = Grammar::from_gbnf("root ::= [0-9]")}, "now()"));
  EXPECT_FALSE(model.build(kQuestion, {.tools = &tools()}).grammar);

  const ChatPrompt none = model.build(kQuestion, {.tools = &tools(), .tool_choice = ToolChoice::kNone});
  EXPECT_THAT(none.text, Not(HasSubstr("sky")));
  EXPECT_EQ(none.format.calls, CallSyntax::kNone);
}

TEST(Conversation, WhateverARequiredCallsGrammarAllowsIsReadAsValidCalls) {
  std::mt19937 random(3);
  for (const Family& family : {kQwen, kQwenXml, kLfm, kLlama, kGemma, kNemo, kMinistral, kMistralSmall}) {
    SCOPED_TRACE(family.call);
    const Model model(family);
    ASSERT_EQ(model.builder.call_syntax(), family.syntax);
    const ChatPrompt prompt = model.build(kQuestion, {.tools = &tools(), .tool_choice = ToolChoice::kRequired});
    for (int round = 0; round < 12; ++round) {
      const Reply reply = model.random_reply(prompt, random);
      ASSERT_TRUE(reply.content.empty() && !reply.calls.empty()) << reply;
      for (const std::string& call : reply.calls) {
        if (call.starts_with("now {}")) continue;
        ASSERT_TRUE(call.starts_with("sky ")) << call;
        const Json arguments = Json::parse(call.substr(4, call.rfind('}') - 3));
        EXPECT_TRUE(arguments.at("city").is_string() && arguments.at("days").is_number_integer()) << call;
        EXPECT_TRUE(arguments.value("unit", Json("C")).is_string() &&
                    arguments.value("wind", Json(true)).is_boolean() && arguments.value("at", Json::array()).is_array())
            << call;
      }
    }
  }
}

TEST(Conversation, ErrorsNameTheField) {
  const Model model(kQwen);
  const auto error_in = [&](std::string_view messages) { return error_of([&] { model.build(messages); }); };
  EXPECT_THAT(error_in("[]"), HasSubstr("messages must not be empty"));
  EXPECT_THAT(error_in("[3]"), HasSubstr("messages[0] must be an object"));
  EXPECT_THAT(error_in(R"([{"role": "king", "content": ""}])"), HasSubstr("messages[0].role is 'king'"));
  EXPECT_THAT(error_in(R"([{"role": "user"}])"), HasSubstr("messages[0].content is missing"));
  EXPECT_THAT(error_in(R"([{"role": "user", "content": [{"type": "image_url"}]}])"),
              HasSubstr("messages[0].content[0].type is 'image_url'"));
  for (const std::string& arguments : {std::string("{"), std::string("[]"), std::string(100'000, '[')}) {
    EXPECT_THAT(error_in(R"([{"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": ")" +
                         arguments + "\"}}]}]"),
                HasSubstr("messages[0].tool_calls[0].function.arguments"));
  }

  const auto error_with = [&](std::string_view list, ToolChoice choice) {
    const Json given = Json::parse(list);
    return error_of([&] { model.build(kQuestion, {.tools = &given, .tool_choice = choice, .tool_name = "g"}); });
  };
  constexpr std::string_view kLoose = R"([{"function": {"name": "f", "parameters": {"$ref": "a.json"}}}])";
  EXPECT_EQ(error_with(kLoose, ToolChoice::kAuto), "(no error)");
  EXPECT_THAT(error_with(kLoose, ToolChoice::kRequired), HasSubstr("'$ref' at tools[0].function.parameters"));
  EXPECT_THAT(error_with(kLoose, ToolChoice::kNamed), HasSubstr("tool_choice names 'g'"));
  EXPECT_THAT(error_with("[]", ToolChoice::kRequired), HasSubstr("no tools"));
  EXPECT_THAT(error_with(R"([{"function": {"name": "a b"}}])", ToolChoice::kAuto), HasSubstr("tools[0].function.name"));

  const Model strange({CallSyntax::kNone, "@{{ f.arguments }}"});
  EXPECT_THAT(error_of([&] { strange.build(kQuestion, {.tools = &tools()}); }), HasSubstr("unknown syntax"));
}

TEST(ModelFile, ItsTemplateForToolsServesOnlyConversationsWithTools) {
  gguf::Metadata metadata = VocabularyBuilder("gpt2").metadata();
  metadata.set("tokenizer.chat_template", "usual" + template_of(kQwen));
  metadata.set("tokenizer.chat_template.tool_use", "tools" + template_of(kQwenXml));
  const Tokenizer tokenizer(metadata);
  const Json messages = Json::parse(R"([{"role": "user", "content": "Hi"}])");
  const Json tools = Json::parse(R"([{"type": "function", "function": {"name": "grind"}}])");
  const auto build = [&](const PromptOptions& options) {
    return PromptBuilder(*ChatTemplate::from_metadata(metadata), tokenizer).build(messages, options);
  };
  EXPECT_THAT(build({.tools = &tools}).text, ::testing::StartsWith("toolsgrind;"));
  EXPECT_EQ(build({.tools = &tools}).format.calls, CallSyntax::kQwenXml);
  EXPECT_THAT(build({.tools = &tools, .tool_choice = ToolChoice::kNone}).text, ::testing::StartsWith("usual"));

  metadata.set("tokenizer.chat_template.tool_use", "{% if");
  EXPECT_THAT(build({}).text, ::testing::StartsWith("usual"));
  EXPECT_THAT(error_of([&] { build({.tools = &tools}); }), HasSubstr("tokenizer.chat_template.tool_use"));
}

TEST(ModelFile, ItsBosTokenStartsThePromptThoughTheTemplateLacksIt) {
  const Tokenizer tokenizer =
      VocabularyBuilder("gpt2").add({"<s>"}, kControl).set("bos_token_id", 256).set("add_bos_token", true).build();
  const Json messages = Json::parse(R"([{"role": "user", "content": "Hi"}])");
  for (const std::string start : {"", "{{ bos_token }}"}) {
    const ChatTemplate chat(start + "{{ messages[0].content }}{{ '?' if add_generation_prompt }}", "<s>", "");
    const ChatPrompt prompt = PromptBuilder(chat, tokenizer).build(messages);
    EXPECT_THAT(prompt.tokens, ElementsAre(256, 'H', 'i', '?'));
    EXPECT_EQ(prompt.generation_start, 3);
  }
}

}  // namespace
}  // namespace quern::test
