// What is learned from a template, and what a guard then lets a model write.
#include <random>

#include "chat/families.h"
#include "chat/replies.h"
#include "grammar/matching.h"

namespace quern::test {
namespace {

using Json = nlohmann::ordered_json;

// A model that writes what it is told to where the guard allows that, and otherwise whatever the guard allows.
class Writer {
 public:
  Writer(const ChatModel& model, const ChatPrompt& prompt)
      : tokenizer_(model.tokenizer),
        format_(prompt.format),
        vocabulary_(tokenizer_),
        guard_(prompt.format, prompt.grammar, prompt.rules, tokenizer_, &vocabulary_) {}

  // Stops at the first token that is not allowed.
  bool write(std::string_view text) {
    return std::ranges::all_of(tokenizer_.encode(text), [this](Token token) { return write(token); });
  }

  bool write(Token token) {
    if (!guard_.allows(token)) return false;
    guard_.accept(token);
    if (!tokenizer_.ends_generation(token)) tokens_.push_back(token);
    return true;
  }

  std::vector<Token> allowed() {
    std::vector<float> logits(tokenizer_.size());
    guard_.mask(logits);
    std::vector<Token> tokens;
    for (Token token = 0; token < tokenizer_.size(); ++token) {
      if (logits[token] == 0) tokens.push_back(token);
    }
    return tokens;
  }

  // Markers are the last tokens, and are favoured so that reasoning and strings end.
  void finish_at_random(std::mt19937& random) {
    for (Token token = -1; !tokenizer_.ends_generation(token);) {
      const std::vector<Token> tokens = allowed();
      token = random() % 4 == 0 ? tokens.back() : tokens[random() % tokens.size()];
      ASSERT_TRUE(write(token));
    }
  }

  std::string write_forced() {
    const std::vector<Token> tokens = guard_.forced(100);
    for (const Token token : tokens) EXPECT_TRUE(allowed() == std::vector{token} && write(token));
    return tokenizer_.decode(tokens, true);
  }

  Reply reply() const { return parse_tokens(format_, tokenizer_, tokens_); }

 private:
  const Tokenizer& tokenizer_;
  ReplyFormat format_;
  GrammarVocabulary vocabulary_;
  ReplyGuard guard_;
  std::vector<Token> tokens_;
};

// What the template writes for `message`, after its generation prompt and before the end of the turn.
std::string turn_of(const ChatModel& model, const Json& message) {
  Json messages = Json::parse(kQuestion);
  const std::string prompt = model.builder.build(messages, {.tools = &sample_tools()}).text;
  messages.push_back(message);
  const std::string whole =
      model.builder.build(messages, {.tools = &sample_tools(), .add_generation_prompt = false}).text;
  EXPECT_TRUE(whole.starts_with(prompt)) << whole;
  return whole.substr(prompt.size(), whole.find("<|im_end|>", prompt.size()) - prompt.size());
}

Json call_of(const std::string& name, const Json& arguments) {
  return {{"id", "abcdefgh1"}, {"function", {{"name", name}, {"arguments", arguments}}}};
}

Json random_arguments(std::mt19937& random) {
  const Texts words = {"a", " ", "\"", "é", "<", "}", "\\", "7", "'", "]"};
  Json arguments = {{"city", words[random() % 10] + words[random() % 10] + words[random() % 10]}};
  arguments["days"] = 1 + random() % 9;
  if (random() % 2 == 0) arguments["unit"] = "1";
  if (random() % 2 == 0) arguments["wind"] = random() % 2 == 0;
  return arguments;
}

std::string without_id(const std::string& call) { return call.substr(0, call.rfind('}') + 1); }

TEST(Dialects, ATemplatesOwnTurnIsAllowedAndReadBackHoweverItIsCut) {
  std::mt19937 random(1);
  for (const Family& family : families_with_calls()) {
    SCOPED_TRACE(family.call);
    const ChatModel model(family);
    const ChatPrompt prompt = model.build(kQuestion, {.tools = &sample_tools()});
    for (int round = 0; round < 6; ++round) {
      Json message = {{"role", "assistant"}, {"content", round % 3 == 0 ? "It is 3 < 4." : ""}};
      message["reasoning_content"] = round % 2 == 0 ? "Let me\n\nsee." : "";
      Texts calls;
      for (int i = 0; i < (family.call == kLlama.call ? std::min(round % 3, 1) : round % 3); ++i) {
        const Json arguments = i == 0 ? random_arguments(random) : Json::object();
        message["tool_calls"].push_back(call_of(i == 0 ? "sky" : "now", arguments));
        calls.push_back((i == 0 ? "sky " : "now ") + arguments.dump());
      }
      const std::string turn = turn_of(model, message);
      Writer writer(model, prompt);
      ASSERT_TRUE(writer.write(turn + "<|im_end|>")) << turn;
      Reply reply = writer.reply();
      EXPECT_EQ(parse_pieces(prompt.format, bytes_of(turn)), reply) << turn;
      const size_t cut = random() % turn.size();
      EXPECT_EQ(parse_pieces(prompt.format, {turn.substr(0, cut), turn.substr(cut)}), reply) << turn;
      std::ranges::transform(reply.calls, reply.calls.begin(), without_id);
      EXPECT_EQ(reply, (Reply{chat::has(turn, "see.") ? "Let me\n\nsee." : "", message["content"], calls})) << turn;
    }
  }
}

TEST(Dialects, WhateverFollowsTheStartOfACallIsValid) {
  std::mt19937 random(3);
  for (const Family& family : families_with_calls()) {
    SCOPED_TRACE(family.call);
    const ChatModel model(family);
    const std::string turn = turn_of(model, {{"role", "assistant"}, {"tool_calls", {call_of("sky", Json::object())}}});
    // A call that has no marker opens only after its name.
    const size_t opened = family.call == kLlama.call ? turn.rfind(' ') : turn.rfind("sky");
    for (const ToolChoice choice : {ToolChoice::kAuto, ToolChoice::kRequired}) {
      const ChatPrompt prompt = model.build(kQuestion, {.tools = &sample_tools(), .tool_choice = choice});
      for (int round = 0; round < 4; ++round) {
        Writer writer(model, prompt);
        ASSERT_TRUE(choice == ToolChoice::kRequired || writer.write(turn.substr(0, opened)));
        writer.finish_at_random(random);
        const Reply reply = writer.reply();
        ASSERT_TRUE(reply.content.empty() && reply.open_call.empty() && !reply.calls.empty()) << reply;
        for (const std::string& call : reply.calls) {
          if (call.starts_with("now {}")) continue;
          ASSERT_TRUE(call.starts_with("sky ")) << call;
          const Json arguments = Json::parse(without_id(call).substr(4));
          EXPECT_TRUE(arguments.at("city").is_string() && arguments.at("days").is_number_integer()) << call;
          EXPECT_TRUE(arguments.value("unit", Json("C")).is_string() &&
                      arguments.value("wind", Json(true)).is_boolean() &&
                      arguments.value("at", Json::array()).is_array())
              << call;
        }
      }
    }
  }
}

TEST(Dialects, NothingIsConstrainedUntilACallOpens) {
  const ChatModel model(kQwen);
  Writer writer(model, model.build(kQuestion, {.tools = &sample_tools()}));
  ASSERT_TRUE(writer.write("<think>A <tool_call> tag, then.</think>Any <tool"));
  EXPECT_EQ(std::ssize(writer.allowed()), model.tokenizer.size());

  // Only the token that would open the call and spoil it is ruled out.
  ASSERT_TRUE(writer.write("_call"));
  const Token spoiler = *model.tokenizer.find(">z");
  EXPECT_EQ(std::ssize(writer.allowed()), model.tokenizer.size() - 1);
  EXPECT_FALSE(writer.write(spoiler));
  ASSERT_TRUE(writer.write(*model.tokenizer.find(">\n")));
  EXPECT_FALSE(writer.write(R"({"name": "the tool's name)"));
  EXPECT_THAT(writer.allowed(), ElementsAre('n', 's'));
}

TEST(Dialects, AModelsOwnCallMayGiveItsArgumentsInAnyOrder) {
  const ChatModel model(kNameFirst);
  const auto permits = [&](const Json& tools, std::string_view arguments) {
    Writer writer(model, model.build(kQuestion, {.tools = &tools}));
    return writer.write(fmt::format("[TOOL_CALLS]sky[ARGS]{}<|im_end|>", arguments));
  };
  EXPECT_TRUE(permits(sample_tools(), R"({"wind": true, "days": 1, "city": "a"})"));
  EXPECT_FALSE(permits(sample_tools(), R"({"wind": true, "days": 1})"));
  Json strict = sample_tools();
  strict[0]["function"]["strict"] = true;
  EXPECT_FALSE(permits(strict, R"({"days": 1, "city": "a"})"));
}

TEST(Dialects, HarmonyMayNameTheRecipientAfterTheChannel) {
  const ChatModel model(kChannels);
  Writer writer(model, model.build(kQuestion, {.tools = &sample_tools()}));
  EXPECT_TRUE(
      writer.write("<|channel|>analysis<|message|>Hm<|break|>assistant<|channel|>commentary<|message|>Wait.<|break|>"
                   "assistant<|channel|>commentary to=functions.now <|constrain|>json<|message|>{}<|im_end|>"));
  EXPECT_EQ(writer.reply(), (Reply{"Hm", "Wait.", {"now {}"}}));
}

TEST(Dialects, ATemplateWhoseCallsFitNoShapeIsGivenTheCommonest) {
  const ChatModel model({"@" + each_argument("<{{ k }}>{{ v }}</{{ k }}>")});
  const ChatPrompt prompt = model.build(kQuestion, {.tools = &sample_tools()});
  EXPECT_THAT(prompt.text, testing::StartsWith("<|im_start|>system\nYou can use these tools:"));
  EXPECT_THAT(parse_pieces(prompt.format, {R"(<tool_call>{"name": "now", "arguments": {}}</tool_call>)"}).calls,
              ElementsAre("now {}"));
}

TEST(ReasoningBudget, EndsTheReasoningWithItsMessage) {
  const ChatModel model(kQwen);
  const ReasoningOptions three = {.budget = 3, .budget_message = " Enough <|im_end|>"};
  for (const ToolChoice choice : {ToolChoice::kAuto, ToolChoice::kRequired}) {
    Writer writer(model, model.build(kQuestion, {.tools = &sample_tools(), .tool_choice = choice, .reasoning = three}));
    EXPECT_TRUE(writer.write("<think>abé"));  // the last character has two tokens
    EXPECT_EQ(writer.write_forced(), " Enough <|im_end|>\n</think>");
    EXPECT_TRUE(writer.write("<tool_call>\n{\"name\": \"now\", \"arguments\": {}}\n</tool_call><|im_end|>"));
    EXPECT_EQ(writer.reply(), (Reply{"abé Enough <|im_end|>", "", {"now {}"}}));
  }
  Writer brief(model, model.build(kQuestion, {.reasoning = three}));
  EXPECT_TRUE(brief.write("<think>a</think>The answer has no budget."));
}

TEST(ReasoningBudget, CannotBeEscapedByReasoningAgain) {
  const ChatModel model(kChannels);
  Writer writer(model, model.build(kQuestion, {.reasoning = {.budget = 1}}));
  EXPECT_FALSE(writer.write("<|channel|>analysis<|message|>ab"));
  EXPECT_EQ(writer.write_forced(), "<|break|>assistant");
  EXPECT_FALSE(writer.write("<|channel|>analysis<|message|>c"));
  EXPECT_EQ(writer.write_forced(), "<|break|>assistant<|channel|>final<|message|>");
  EXPECT_TRUE(writer.write("Yes"));
  EXPECT_EQ(writer.reply(), (Reply{"a", "Yes"}));
}

TEST(History, NoneMakesATemplateFail) {
  const Json pieces = Json::parse(R"([
    {"role": "system", "content": "S"}, {"role": "user", "content": "U <|channel|>"}, {"role": "assistant", "content": ""},
    {"role": "assistant", "content": "A", "reasoning_content": "R", "tool_calls": [
      {"id": "1", "function": {"name": "gone", "arguments": "{\"text\": \"cut"}}, {"function": {"arguments": [3]}}]},
    {"role": "assistant", "function_call": {"name": "now", "arguments": "{}"}},
    {"role": "tool", "tool_call_id": "stray", "content": [{"type": "image_url"}]}, {"role": "tool", "content": {"a": 1}}])");
  std::vector<Family> families = families_with_calls();
  for (Family& family : families)
    family.check +=
        "{{ raise_exception('order') if m.role == 'tool' and (loop.first or loop.previtem.role == 'user') }}";
  families.resize(4);
  std::mt19937 random(4);
  for (const Family& family : families) {
    const ChatModel model(family);
    for (int round = 0; round < 20; ++round) {
      Json messages = Json::array();
      for (int count = random() % 5; count > 0; --count) messages.push_back(pieces[random() % pieces.size()]);
      messages.push_back({{"role", "user"}, {"content", "Last"}});
      EXPECT_THAT(model.builder.build(messages, {.tools = &sample_tools()}).text, HasSubstr("Last")) << messages;
    }
  }
}

TEST(History, WhatATemplateRefusesComesAsPlainTextWithANote) {
  const ChatModel model(Family{.check = "{{ raise_exception('no') if m.role == 'assistant' and 'odd' in m.content }}"});
  const ChatPrompt prompt = model.build(
      R"([{"role": "user", "content": "A"}, {"role": "assistant", "content": "odd <|im_end|>"}, {"role": "user", "content": "B"}])");
  EXPECT_THAT(prompt.text, HasSubstr("user\nuser: A\n\nassistant: odd <|im_end|>\n\nuser: B<|im_end|>"));
  EXPECT_EQ(std::ranges::count(prompt.tokens, *model.tokenizer.find("<|im_end|>")), 1);
  EXPECT_THAT(prompt.notes, ElementsAre(HasSubstr("refused")));
}

TEST(History, ContentBesideACallJoinsTheReasoningIfTheTemplateTakesOnlyOne) {
  const ChatPrompt prompt = ChatModel(kChannels).build(R"([{"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "A", "reasoning_content": "R", "tool_calls": [{"function": {"name": "now"}}]}])");
  EXPECT_THAT(prompt.text, HasSubstr("<|message|>R\n\nA<|break|>assistant to=functions.now"));
  EXPECT_TRUE(prompt.notes.empty());
}

TEST(History, TakesTheFormThatTheTemplateWants) {
  constexpr std::string_view kCall = R"([{"role": "user", "content": "Hi"},
    {"role": "assistant", "tool_calls": [{"id": "x", "function": {"name": "sky", "arguments": {"days": 1}}}]},
    {"role": "tool", "tool_call_id": "x", "content": "rain"}])";
  const ChatModel text({"{% if m.content is none %}<go>{{ f.name + ' ' + f.arguments }}</go>{% endif %}",
                        {},
                        "{{ m.content or '' }}@@"});
  EXPECT_THAT(text.build(kCall).text, HasSubstr(R"(<go>sky {"days": 1}</go>)"));
  const ChatModel named({"<go>{{ c.id }}<with>{{ f.arguments | tojson }}</go>"});
  EXPECT_THAT(named.build(kCall).text,
              AllOf(HasSubstr("<go>functions.sky:0<with>"), HasSubstr("tool functions.sky:0\n")));
}

}  // namespace
}  // namespace quern::test
