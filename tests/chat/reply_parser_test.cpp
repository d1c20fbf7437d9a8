#include <map>
#include <nlohmann/json.hpp>
#include <random>

#include "chat/families.h"
#include "chat/replies.h"
#include "support/testing.h"

namespace quern::test {
namespace {

ReplyFormat format_for(const Family& family, bool starts_in_reasoning = false) {
  static const auto tools = nlohmann::ordered_json::parse(R"([
    {"function": {"name": "clock"}}, {"function": {"name": "a"}}, {"function": {"name": "geo.find"}},
    {"function": {"name": "edit", "parameters": {"$defs": {"Id": {"type": "string"}}, "properties": {
      "old": {"type": "string"}, "line": {"type": "integer"}, "all": {"type": "boolean"}, "tags": {"type": "array"},
      "id": {"anyOf": [{"$ref": "#/$defs/Id"}, {"type": "null"}]}, "mode": {"enum": ["1", "2"]}}}}}])");
  static std::map<std::string, ReplyFormat> formats;
  const auto [entry, is_new] = formats.try_emplace(family.call);
  if (is_new) entry->second = ChatModel(family).build(kQuestion, {.tools = &tools}).format;
  ReplyFormat format = entry->second;
  format.starts_in_reasoning = starts_in_reasoning;
  return format;
}

// Also checks that the result is the same wherever the text is split.
Reply parse(const ReplyFormat& format, std::string_view text, const Texts& stops = {}) {
  const Reply whole = parse_pieces(format, bytes_of(text), stops);
  for (size_t at = 0; at <= text.size(); ++at) {
    EXPECT_EQ(parse_pieces(format, {text.substr(0, at), text.substr(at)}, stops), whole) << "split at " << at;
  }
  return whole;
}

Reply parse(const Family& family, std::string_view text) { return parse(format_for(family), text); }

Reply calls(std::vector<std::string> expected) { return {.calls = std::move(expected)}; }

TEST(ReplyParser, SeparatesReasoning) {
  EXPECT_EQ(parse(kQwen, "\n<think>\na < b\n\nso\n</think>\n\nYes <think> </think>\n"),
            (Reply{"a < b\n\nso", "Yes <think> </think>\n"}));
  EXPECT_EQ(parse(format_for(kQwen, true), "hm</think>ok"), (Reply{"hm", "ok"}));
  EXPECT_EQ(parse(kQwen, "<think>cut off </thi"), (Reply{"cut off </thi"}));
  EXPECT_EQ(parse(kQwen, "  plain <tool_call>{} "), (Reply{"", "  plain <tool_call>{} "}));
  EXPECT_EQ(parse(kGemma, "<|channel>thought\nhm\n<channel|>ok"), (Reply{"hm", "ok"}));
  EXPECT_EQ(parse(ReplyFormat{}, " <think>a"), (Reply{"", " <think>a"}));

  ReplyFormat continued = format_for(kQwen, true);
  continued.continues = true;
  EXPECT_EQ(parse(continued, " so</think> ok"), (Reply{" so", "ok"}));
}

TEST(ReplyParser, ReasoningMayStayInTheContent) {
  ReplyFormat format = format_for(kQwen, true);
  format.reasoning = ReasoningFormat::kInContent;
  EXPECT_EQ(parse(format, "é\n</think>\n\nok"), (Reply{"", "<think>\né\n</think>\n\nok"}));
  format.reasoning = ReasoningFormat::kBoth;
  EXPECT_EQ(parse(format, "é\n</think>\n\nok"), (Reply{"é", "<think>\né\n</think>\n\nok"}));
}

TEST(ReplyParser, StopsApplyOnlyToTheContent) {
  const ReplyFormat format = format_for(kQwenXml, true);
  EXPECT_EQ(parse(format, "a\n\nb</think>\n\nc \n\nd", {"\n\n"}), (Reply{"a\n\nb", "c "}));
  EXPECT_EQ(parse(format, "</think><function=edit>\n<parameter=old>\n;\n</parameter></function></tool_call>", {";"}),
            calls({R"(edit {"old":";"})"}));
  EXPECT_EQ(parse(format, "a</think>b", {"</think>"}), (Reply{"a"}));

  ReplyParser parser(format_for(kQwen), {"\n"});
  parser.push("a\n");
  EXPECT_EQ(parser.stop(), "\n");
}

TEST(ReplyParser, AControlTokenIsHiddenButMatchesAStop) {
  const ChatModel model(kQwen);
  const std::vector<Token> tokens = model.tokenizer.encode("a<|im_start|>b <|im_start|>user");
  EXPECT_EQ(parse_tokens({}, model.tokenizer, tokens).content, "ab user");
  EXPECT_EQ(parse_tokens({}, model.tokenizer, tokens, {"<|im_start|>"}).content, "a");
  EXPECT_EQ(parse_tokens(format_for(kQwen), model.tokenizer, tokens, {"<|im_start|>user"}).content, "ab ");
}

TEST(ReplyParser, HoldsBackOnlyWhatMayBeAMarker) {
  ReplyParser parser(format_for(kQwen));
  EXPECT_THAT(parser.push("Hi <to"), ElementsAre(ReplyDelta{.text = "Hi"}));
  EXPECT_THAT(parser.push("p>"), ElementsAre(ReplyDelta{.text = " <top>"}));
  EXPECT_THAT(parser.push(" <tool_call> is"), ElementsAre(ReplyDelta{.text = " <tool_call> is"}));
}

TEST(ReplyParser, ArgumentsStreamAsTheyAreWritten) {
  const auto so_far = [](const Family& family, std::string_view text) {
    Reply reply;
    reply.add(ReplyParser(format_for(family)).push(text));
    return reply.open_call;
  };
  EXPECT_EQ(so_far(kQwen, R"(<tool_call>{"name": "edit", "arguments": {"old": "a\n\u00)"), R"(edit {"old":"a\n)");
  EXPECT_EQ(so_far(kQwenXml, "<function=edit>\n<parameter=old>\n\"a\"\n</par"), R"(edit {"old":"\"a\")");
  EXPECT_EQ(so_far(kQwenXml, "<function=edit>\n<parameter=id>\nNone but"), R"(edit {"id":"None but)");
  EXPECT_EQ(so_far(kQwenXml, "<function=edit>\n<parameter=tags>\n[1, 'a"), R"(edit {"tags":[1,"a)");
  EXPECT_EQ(so_far(kLfm, "<|tool_call_start|>[edit(old='a"), R"(edit {"old":"a)");
}

TEST(ReplyParser, Json) {
  EXPECT_EQ(parse(kQwen, R"(Wait.
<tool_call>
{"name": "edit", "arguments": {"old": "\"}</tool_call>\u00e9\ud83d\ude00\ud83d", "line": 1.50}}
</tool_call>
<tool_call>{"name":"clock","arguments":{"tz": 1}})"),
            (Reply{"", "Wait.", {R"(edit {"old":"\"}</tool_call>é😀�","line":1.50})", R"(clock {"tz":1})"}}));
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
  EXPECT_EQ(argument("tags", R"(["</parameter>"])"), R"(edit {"tags":["</parameter>"]})");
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
  format.constrained = true;
  EXPECT_EQ(parse(format, call + "</think>{}"), (Reply{call, "{}"}));
}

TEST(ReplyParser, TagsMayNameATypeOrQuoteMarkup) {
  EXPECT_EQ(parse(kTypedTags, R"(<|x|uses><|x|use tool="a"><|x|set key="p" text="yes">1</|x|set>)"
                              R"(<|x|set key="q" text="no">1</|x|set></|x|use></|x|uses>)"),
            calls({R"(a {"p":"1","q":1})"}));
  const Family quoting = {"<do {{ f.name }}>" +
                          each_argument("<p {{ k }}>{{ '<![CDATA[' ~ v ~ ']]>' if '<' in v | string else v }}</p>") +
                          "</do>"};
  EXPECT_EQ(parse(quoting, "<do a><p k><![CDATA[1 < 2]]></p></do>"), calls({R"(a {"k":"1 < 2"})"}));
}

TEST(ReplyParser, Python) {
  EXPECT_EQ(
      parse(kLfm, "<|tool_call_start|>[geo.find(q='a, (b)', n=3, exact=True), a(v=[{'k': None}])]<|tool_call_end|>"),
      calls({R"x(geo.find {"q":"a, (b)","n":3,"exact":true})x", R"(a {"v":[{"k":null}]})"}));
  EXPECT_EQ(parse(kLfm, R"(<|tool_call_start|>[a(a='it\'s ]\d', b=(1, -2e3,),), clock()]<|tool_call_end|>Looking.)"),
            (Reply{"", "Looking.", {R"(a {"a":"it's ]\\d","b":[1,-2e3]})", "clock {}"}}));
}

TEST(ReplyParser, ACallWithoutAMarkerMustComeFirstAndNameATool) {
  const std::string call = R"({"name":"clock","parameters":{"tz":"UTC"}})";
  const Reply expected = calls({R"(clock {"tz":"UTC"})"});
  EXPECT_EQ(parse(kLlama, call), expected);
  EXPECT_EQ(parse(kLlama, "<|python_tag|>" + call), expected);
  for (const std::string& text : {std::string(R"({"name":"Rex"})"), std::string(R"({"name":"clock"})"),
                                  std::string(R"({"name":"Rex","parameters":{}})"), "Like " + call}) {
    EXPECT_EQ(parse(kLlama, text), (Reply{"", text}));
  }
}

TEST(ReplyParser, Gemma) {
  EXPECT_EQ(parse(kGemma, R"(<|tool_call>call:a{code:<|"|>if (a) { f("x") }<|"|>,ids:["p"],n:2}<tool_call|>)"),
            calls({R"(a {"code":"if (a) { f(\"x\") }","ids":["p"],"n":2})"}));
  EXPECT_EQ(parse(kGemma,
                  R"(<|tool_call>call:a{b:{<|"|>c d<|"|>:<|"|>\'<|"|>}}<tool_call|><|tool_call>call:a{}<tool_call|>)"),
            calls({R"(a {"b":{"c d":"\\'"}})", "a {}"}));
}

TEST(ReplyParser, AModelMayWriteAnId) {
  EXPECT_EQ(parse(kJsonList, R"([TOOL_CALLS][{"name": "a", "arguments": {"k": 1}, "id": "abcdefgh1"}])"),
            calls({R"(a {"k":1} abcdefgh1)"}));
  EXPECT_EQ(parse(kNameAndId, R"(Ok[TOOL_CALLS]a[CALL_ID]abcdefgh2[ARGS]{"k": "[ARGS]"})"),
            (Reply{"", "Ok", {R"(a {"k":"[ARGS]"} abcdefgh2)"}}));
}

TEST(ReplyParser, ACallThatIsCutOffOrMalformedIsNoCall) {
  EXPECT_EQ(parse(kQwen, R"(So <tool_call>{"name": "a", "argu)"), (Reply{"", "So"}));
  EXPECT_EQ(parse(kQwenXml, "<tool_call>\n<function=edit>\n<parameter=old>\nx"),
            (Reply{.open_call = R"(edit {"old":"x)"}));
  for (const char* arguments : {R"({"k": })", "[1]", R"({"k": 1e999})"})
    EXPECT_THAT(parse(kQwen, fmt::format(R"(<tool_call>{{"name": "a", "arguments": {}}})", arguments)).calls,
                ElementsAre());
  const std::string unknown = R"(<tool_call>{"name": "b", "arguments": {}}</tool_call>)";
  EXPECT_EQ(parse(kQwen, unknown), (Reply{"", unknown}));
}

// Each of these would take hours if any text were read once for each piece or marker.
TEST(ReplyParser, LongRepliesTakeLinearTime) {
  std::string markers;
  while (markers.size() < 100'000) markers += "<tool_call>{'";
  for (const std::string& text : {markers, "<tool_call>" + std::string(100'000, ' ')}) {
    EXPECT_TRUE(parse_pieces(format_for(kQwen), bytes_of(text)).content == text);
  }
  const std::string value(100'000, '1');
  EXPECT_TRUE(parse_pieces(format_for(kQwenXml), bytes_of("<function=edit><parameter=id>" + value)).open_call ==
              R"(edit {"id":")" + value);
}

TEST(ReplyParser, RandomRepliesDoNotDependOnTheirPieces) {
  const std::vector<std::string> words = {"<think>",
                                          "</think>",
                                          "<do>a</do>",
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
                                          "<tool_call>{\"name\":\"a\",\"arguments\":",
                                          "[a(a=1)]",
                                          "<|channel|>final<|message|>",
                                          " to=functions.a",
                                          "<|break|>assistant",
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
  const std::vector<Family> families = families_with_calls();
  std::mt19937 random(2);
  size_t call_count = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string text;
    for (int count = random() % 12; count > 0; --count) text += words[random() % words.size()];
    const ReplyFormat format = format_for(families[round % families.size()], random() % 4 == 0);
    const Reply whole = parse_pieces(format, {text});
    ASSERT_EQ(parse_pieces(format, bytes_of(text)), whole) << text;
    for (const std::string& call : whole.calls)
      EXPECT_TRUE(nlohmann::json::accept(call.substr(call.find(' ')))) << text;
    call_count += whole.calls.size();
  }
  EXPECT_GT(call_count, 10U);
}

}  // namespace
}  // namespace quern::test
