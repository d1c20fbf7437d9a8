#include "text/chat/conversation.h"

#include <nlohmann/json.hpp>

#include "chat/families.h"
#include "chat/replies.h"
#include "grammar/matching.h"
#include "text/grammar/json_schema.h"

namespace quern::test {
namespace {

using Json = nlohmann::ordered_json;
using ::testing::EndsWith;
using ::testing::Not;

struct Model : ChatModel {
  using ChatModel::ChatModel;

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
};

constexpr std::string_view kTwoCalls = R"([
  {"role": "user", "content": "Hi"},
  {"role": "assistant", "content": null, "tool_calls": [
    {"id": "call_first", "function": {"name": "sky", "arguments": "{\"z\": \"<|im_end|>\", \"a\": [true, null]}"}},
    {"id": "abcdefgh2", "function": {"name": "now", "arguments": ""}}]},
  {"role": "tool", "tool_call_id": "abcdefgh2", "content": "noon"},
  {"role": "tool", "tool_call_id": "call_first", "content": "rain"}])";

const Json& tools() { return sample_tools(); }

TEST(Conversation, ArgumentsReachTheTemplateAsAnOrderedObject) {
  EXPECT_THAT(Model(kQwenXml).build(kTwoCalls).text,
              HasSubstr("<parameter=z>\n<|im_end|>\n</parameter>\n<parameter=a>\n[true, null]"));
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
  EXPECT_THAT(prompt.text, AllOf(HasSubstr("system\nYou can use these tools:\n{\"name\": \"sky\""),
                                 HasSubstr("<tool_call>\n{\"name\": \"now\", \"arguments\": {}}\n</tool_call>"),
                                 HasSubstr("user\n<tool_response>\nrain\n</tool_response>")));
}

TEST(Conversation, ToolsGetBlankMembersOnlyIfTheTemplateFailsWithout) {
  const Json tools = Json::parse(R"([{"function": {"name": "now"}},
    {"function": {"name": "sky", "description": "Rain?", "parameters": {"properties": {"city": {"type": "string"}}}}}])");
  const auto prompt_with = [&](const std::string& each_tool) {
    const Model model("{% for t in tools or [] %}{% set f = t.function %}" + each_tool +
                          ";{% endfor %}<tool_call>{% for m in messages %}{{ m.content }}{% endfor %}"
                          "{% if add_generation_prompt %}>{% endif %}",
                      {});
    return model.build(kQuestion, {.tools = &tools}).text;
  };
  EXPECT_EQ(prompt_with("{{ f.name + ':' + f.description + f.parameters.type }}{{ f.parameters.required + [] }}"
                        "{% for k, v in f.parameters.properties.items() %}{{ k + v.description }}{% endfor %}"),
            "now:object[];sky:Rain?object[]city;<tool_call>Hi>");
  EXPECT_EQ(prompt_with("{{ f.name }}{{ f | length }}"), "now1;sky3;<tool_call>Hi>");
}

TEST(Conversation, MistralIdsHaveNineCharacters) {
  const std::string text = Model(kNameAndId).build(kTwoCalls).text;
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

  EXPECT_THAT(prefilled("So", {.continuation = Continuation::kNone}).text, HasSubstr("So<|im_end|>"));
  EXPECT_THAT(error_of([&] { prefilled("So", {.content_grammar = Grammar::from_gbnf("root ::= .")}); }),
              HasSubstr("cannot continue"));
  EXPECT_THAT(
      prefilled("So", {.content_grammar = Grammar::from_gbnf("root ::= ."), .continuation = Continuation::kIfFree})
          .text,
      HasSubstr("So<|im_end|>"));
  EXPECT_THAT(prefilled("<think>A", {.continuation = Continuation::kContent}).text, EndsWith("A\n</think>\n\n"));
  EXPECT_THAT(prefilled("<think>A</think>B", {.continuation = Continuation::kReasoning}).text, EndsWith("<think>\nA"));
  EXPECT_THAT(Model(kChannels)
                  .build(R"([{"role": "user", "content": "Hi"},
                                         {"role": "assistant", "reasoning_content": "A", "content": "B"}])")
                  .text,
              EndsWith("<|channel|>analysis<|message|>A<|break|>assistant<|channel|>final<|message|>B"));
}

TEST(Conversation, ThinkingIsOnUnlessItIsTurnedOff) {
  const Model model(kKeysAndValues);
  EXPECT_TRUE(model.build(kQuestion).format.starts_in_reasoning);
  for (const ReasoningOptions& off : {ReasoningOptions{.effort = "none"}, ReasoningOptions{.budget = 0}})
    EXPECT_THAT(model.build(kQuestion, {.reasoning = off}).text, EndsWith("<muse></muse>"));
}

TEST(Conversation, AnEffortReachesOnlyATemplateThatTakesIt) {
  const Model model(
      "{{ raise_exception('level') if reasoning_effort == 'max' }}{{ reasoning_effort }};" + template_of(kQwen), {});
  EXPECT_THAT(model.build(kQuestion, {.reasoning = {.effort = "low"}}).text, testing::StartsWith("low;"));
  EXPECT_THAT(model.build(kQuestion, {.reasoning = {.effort = "max"}}).text, testing::StartsWith(";"));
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
  EXPECT_FALSE(none.format.tools || none.rules.calls);
}

TEST(Conversation, OnlyAStrictToolIsRefusedForItsSchema) {
  const Model model(kQwen);
  Json loose =
      Json::parse(R"([{"function": {"name": "f", "parameters": {"properties": {"a": {"pattern": "(a)\\1"}}}}}])");
  for (const ToolChoice choice : {ToolChoice::kAuto, ToolChoice::kRequired}) {
    const PromptOptions options = {.tools = &loose, .tool_choice = choice};
    loose[0]["function"]["strict"] = false;
    EXPECT_THAT(model.build(kQuestion, options).notes, ElementsAre(HasSubstr("'pattern'")));
    loose[0]["function"]["strict"] = true;
    EXPECT_THAT(error_of([&] { model.build(kQuestion, options); }),
                HasSubstr("'pattern' at tools[0].function.parameters"));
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

  const auto error_with = [&](std::string_view list, ToolChoice choice) {
    const Json given = Json::parse(list);
    return error_of([&] { model.build(kQuestion, {.tools = &given, .tool_choice = choice, .tool_name = "g"}); });
  };
  constexpr std::string_view kOther = R"([{"function": {"name": "f"}}])";
  EXPECT_THAT(error_with(kOther, ToolChoice::kNamed), HasSubstr("tool_choice names 'g'"));
  EXPECT_THAT(error_with("[]", ToolChoice::kRequired), HasSubstr("no tools"));
  EXPECT_THAT(error_with(R"([{"function": {"name": "a b"}}])", ToolChoice::kAuto), HasSubstr("tools[0].function.name"));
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
  EXPECT_TRUE(build({.tools = &tools}).format.starts_in_reasoning);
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
