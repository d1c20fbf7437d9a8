#include <nlohmann/json.hpp>
#include <random>

#include "chat/replies.h"
#include "support/testing.h"

namespace quern::test {
namespace {

using enum CallSyntax;

ReplyFormat format_for(CallSyntax calls, bool starts_in_reasoning = false) {
  static const auto tools = std::make_shared<const nlohmann::ordered_json>(nlohmann::ordered_json::parse(R"([
    {"function": {"name": "clock"}},
    {"function": {"name": "edit", "parameters": {"$defs": {"Id": {"type": "string"}}, "properties": {
      "old": {"type": "string"}, "line": {"type": "integer"}, "all": {"type": "boolean"}, "tags": {"type": "array"},
      "id": {"anyOf": [{"$ref": "#/$defs/Id"}, {"type": "null"}]}, "mode": {"enum": ["1", "2"]}}}}}])"));
  return {.calls = calls,
          .reasoning_start = calls == kGemma4    ? "<|channel>thought"
                             : calls == kMistral ? "[THINK]"
                                                 : "<think>",
          .reasoning_end = calls == kGemma4    ? "<channel|>"
                           : calls == kMistral ? "[/THINK]"
                                               : "</think>",
          .starts_in_reasoning = starts_in_reasoning,
          .tools = tools};
}

std::vector<std::string_view> bytes_of(std::string_view text) {
  std::vector<std::string_view> pieces;
  for (const char& byte : text) pieces.emplace_back(&byte, 1);
  return pieces;
}

// Also checks that the result is the same wherever the text is split.
Reply parse(const ReplyFormat& format, std::string_view text) {
  const Reply whole = parse_pieces(format, bytes_of(text));
  for (size_t at = 0; at <= text.size(); ++at) {
    EXPECT_EQ(parse_pieces(format, {text.substr(0, at), text.substr(at)}), whole) << "split at " << at;
  }
  return whole;
}

Reply parse(CallSyntax calls, std::string_view text) { return parse(format_for(calls), text); }

Reply calls(std::vector<std::string> expected) { return {.calls = std::move(expected)}; }

TEST(ReplyParser, SeparatesReasoning) {
  EXPECT_EQ(parse(kNone, "\n<think>\na < b\n\nso\n</think>\n\nYes <think> </think>\n"),
            (Reply{"a < b\n\nso", "Yes <think> </think>\n"}));
  EXPECT_EQ(parse(format_for(kNone, true), "hm</think>ok"), (Reply{"hm", "ok"}));
  EXPECT_EQ(parse(kNone, "<think>cut off </thi"), (Reply{"cut off </thi"}));
  EXPECT_EQ(parse(kNone, "  plain <tool_call>{} "), (Reply{"", "  plain <tool_call>{} "}));
  EXPECT_EQ(parse(kGemma4, "<|channel>thought\nhm\n<channel|>ok"), (Reply{"hm", "ok"}));
  EXPECT_EQ(parse(kMistral, "[THINK]hm[/THINK][1]"), (Reply{"hm", "[1]"}));
  EXPECT_EQ(parse(ReplyFormat{}, " <think>a"), (Reply{"", " <think>a"}));

  ReplyFormat continued = format_for(kNone, true);
  continued.continues = true;
  EXPECT_EQ(parse(continued, " so</think> ok"), (Reply{" so", "ok"}));
}

TEST(ReplyParser, HoldsBackOnlyWhatMayBeAMarker) {
  ReplyParser parser(format_for(kQwenJson));
  EXPECT_THAT(parser.push("Hi <to"), ElementsAre(ReplyDelta{.text = "Hi"}));
  EXPECT_THAT(parser.push("p>"), ElementsAre(ReplyDelta{.text = " <top>"}));
  EXPECT_THAT(parser.push(" <tool_call> is"), ElementsAre(ReplyDelta{.text = " <tool_call> is"}));
}

TEST(ReplyParser, QwenJson) {
  EXPECT_EQ(
      parse(kQwenJson, R"(Wait.
<tool_call>
{"name": "edit", "arguments": {"old": "\"}</tool_call>\u00e9\ud83d\ude00\ud83d", "line": 1.50}}
</tool_call>
<tool_call>{"arguments": "{\"tz\": 1}", "name": "clock"}</tool_call><tool_call>{"name": "other"})"),
      (Reply{"", "Wait.", {R"(edit {"old":"\"}</tool_call>é😀�","line":1.50})", R"(clock {"tz":1})", "other {}"}}));
}

TEST(ReplyParser, QwenXmlFollowsTheSchema) {
  const auto argument = [](std::string_view key, std::string_view text) {
    const std::string call = fmt::format("<function=edit>\n<parameter={}>\n{}\n</parameter>\n</function>", key, text);
    return parse(kQwenXml, "<tool_call>\n" + call + "\n</tool_call>").calls.at(0);
  };
  EXPECT_EQ(argument("old", "    x = 1\n"), R"(edit {"old":"    x = 1\n"})");
  EXPECT_EQ(argument("old", "42"), R"(edit {"old":"42"})");
  EXPECT_EQ(argument("old", "</function></tool_call>"), R"(edit {"old":"</function></tool_call>"})");
  EXPECT_EQ(argument("line", "42"), R"(edit {"line":42})");
  EXPECT_EQ(argument("line", "many"), R"(edit {"line":"many"})");
  EXPECT_EQ(argument("all", "True"), R"(edit {"all":true})");
  EXPECT_EQ(argument("tags", R"(["a", {"b": 1}])"), R"(edit {"tags":["a",{"b":1}]})");
  EXPECT_EQ(argument("id", "7"), R"(edit {"id":"7"})");
  EXPECT_EQ(argument("id", "None"), R"(edit {"id":null})");
  EXPECT_EQ(argument("mode", "1"), R"(edit {"mode":"1"})");
  EXPECT_EQ(parse(kQwenXml, "<function=clock>\n</function>\n</tool_call>"), calls({"clock {}"}));
}

TEST(ReplyParser, ACallEndsReasoning) {
  const std::string call =
      "<tool_call>\n<function=edit>\n<parameter=line>\n3\n</parameter>\n<parameter=old>\nx\n</parameter>\n"
      "</function>\n</tool_call>";
  const Reply expected = {"Fix it.", "", {R"(edit {"line":3,"old":"x"})"}};
  ReplyFormat format = format_for(kQwenXml, true);
  EXPECT_EQ(parse(format, "Fix it.\n\n" + call), expected);
  EXPECT_EQ(parse(format, "Fix it.\n\n" + call + "\n</think>\n"), expected);
  EXPECT_EQ(parse(format, "Use <tool_call>{\"it</think>No."), (Reply{"Use <tool_call>{\"it", "No."}));
  format.call_ends_reasoning = false;
  EXPECT_EQ(parse(format, call + "</think>{}"), (Reply{call, "{}"}));
}

TEST(ReplyParser, Lfm2) {
  EXPECT_EQ(
      parse(kLfm2, "<|tool_call_start|>[geo.find(q='a, (b)', n=3, exact=True), tag(v=[{'k': None}])]<|tool_call_end|>"),
      calls({R"x(geo.find {"q":"a, (b)","n":3,"exact":true})x", R"(tag {"v":[{"k":null}]})"}));
  EXPECT_EQ(parse(kLfm2, R"(<|tool_call_start|>[f(a='it\'s ]\d', b=(1, -2e3,),), g()]<|tool_call_end|>Looking.)"),
            (Reply{"", "Looking.", {R"(f {"a":"it's ]\\d","b":[1,-2e3]})", "g {}"}}));
}

TEST(ReplyParser, Llama3) {
  const std::string call = R"({"name":"clock","parameters":{"tz":"UTC"}})";
  const std::string expected = R"(clock {"tz":"UTC"})";
  EXPECT_EQ(parse(kLlama3, call), calls({expected}));
  EXPECT_EQ(parse(kLlama3, "<|python_tag|>" + call + "; " + call), calls({expected, expected}));
  for (const std::string& text : {std::string(R"({"name":"Rex"})"), std::string(R"({"name":"clock"})"),
                                  std::string(R"({"name":"Rex","parameters":{}})"), "Like " + call}) {
    EXPECT_EQ(parse(kLlama3, text), (Reply{"", text}));
  }
}

TEST(ReplyParser, Gemma4) {
  EXPECT_EQ(parse(kGemma4, R"(<|tool_call>call:run-js{code:<|"|>if (a) { f("x") }<|"|>,ids:["p"],n:2}<tool_call|>)"),
            calls({R"(run-js {"code":"if (a) { f(\"x\") }","ids":["p"],"n":2})"}));
  EXPECT_EQ(parse(kGemma4,
                  R"(<|tool_call>call:a{b:{<|"|>c d<|"|>:<|"|>\'<|"|>}}<tool_call|><|tool_call>call:e{}<tool_call|>)"),
            calls({R"(a {"b":{"c d":"\\'"}})", "e {}"}));
}

TEST(ReplyParser, Mistral) {
  EXPECT_EQ(parse(kMistral, R"([TOOL_CALLS][{"name": "a", "arguments": {"k": 1}, "id": "abcdefgh1"}, {"name": "b"}])"),
            calls({R"(a {"k":1} abcdefgh1)", "b {}"}));
  EXPECT_EQ(parse(kMistral, R"(Ok[TOOL_CALLS]a[ARGS]{"k": "[ARGS]"}[TOOL_CALLS]b[CALL_ID]abcdefgh2[ARGS]{})"),
            (Reply{"", "Ok", {R"(a {"k":"[ARGS]"})", "b {} abcdefgh2"}}));
}

TEST(ReplyParser, AMalformedCallStaysText) {
  const std::pair<CallSyntax, std::string> cases[] = {
      {kQwenJson, "<tool_call>\n{\"name\": \"a\", \"arguments\": {\"k\": }}\n</tool_call>"},
      {kQwenJson, R"(<tool_call>{"name": "a", "arguments": [1]}</tool_call>)"},
      {kQwenJson, R"(<tool_call>{"name": "a", "arguments": {"k": 1e999}}</tool_call>)"},
      {kQwenJson, R"(So <tool_call>{"name": "a", "argu)"},
      {kQwenXml, "<tool_call>\n<function=edit>\n<parameter=old>\nx"},
      {kLfm2, "<|tool_call_start|>[f(3)]<|tool_call_end|>"},
      {kGemma4, "<|tool_call>call:{}<tool_call|>"},
      {kMistral, "[TOOL_CALLS]a[ARGS][]"},
  };
  for (const auto& [syntax, text] : cases) EXPECT_EQ(parse(syntax, text), (Reply{"", text}));
  EXPECT_EQ(parse(kQwenJson, R"(<tool_call>{"name": </tool_call><tool_call>{"name": "a"}</tool_call>)"),
            (Reply{"", R"(<tool_call>{"name": </tool_call>)", {"a {}"}}));
}

// Each of these would take hours if any text were read once for each piece or marker.
TEST(ReplyParser, LongRepliesTakeLinearTime) {
  std::string markers = "<tool_call>{\"";
  while (markers.size() < 300'000) markers += "<tool_call>{'";
  const std::string deep = "<tool_call>" + std::string(150'000, '[') + std::string(150'000, ']');
  for (const std::string& text : {markers, deep, std::string(300'000, ' ')}) {
    EXPECT_TRUE(parse_pieces(format_for(kQwenJson), bytes_of(text)).content == text);
  }
}

TEST(ReplyParser, RandomRepliesDoNotDependOnTheirPieces) {
  const std::vector<std::string> words = {"<think>",
                                          "</think>",
                                          "[/THINK]",
                                          "<channel|>",
                                          "<tool_call>",
                                          "</tool_call>",
                                          "<|tool_call_start|>",
                                          "<|tool_call>call:a",
                                          "<|python_tag|>",
                                          "[TOOL_CALLS]",
                                          "a[ARGS]",
                                          "<function=edit>",
                                          "</function>",
                                          "<parameter=old>",
                                          "</parameter>",
                                          "<|\"|>",
                                          R"({"name":"clock","parameters":{}})",
                                          "[f(a=1)]",
                                          "{}",
                                          "{",
                                          "}",
                                          "[",
                                          "]",
                                          "\"",
                                          "\\",
                                          "<",
                                          " ",
                                          "\n",
                                          "a",
                                          ":",
                                          "\xFF"};
  std::mt19937 random(2);
  size_t call_count = 0;
  for (int round = 0; round < 6000; ++round) {
    std::string text;
    for (int count = random() % 12; count > 0; --count) text += words[random() % words.size()];
    const ReplyFormat format = format_for(static_cast<CallSyntax>(1 + round % 6), random() % 4 == 0);
    const Reply whole = parse_pieces(format, {text});
    ASSERT_EQ(parse_pieces(format, bytes_of(text)), whole) << text;
    for (const std::string& call : whole.calls)
      EXPECT_TRUE(nlohmann::json::accept(call.substr(call.find(' ')))) << text;
    call_count += whole.calls.size();
  }
  EXPECT_GT(call_count, 30U);
}

}  // namespace
}  // namespace quern::test
