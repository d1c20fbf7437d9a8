// The input's first byte chooses a format, and the rest is what a model said.
#include <nlohmann/json.hpp>

#include "chat/replies.h"
#include "fuzz/driver.h"
#include "text/reply_stream.h"

namespace quern::fuzz {
namespace {

constexpr int kSyntaxes = static_cast<int>(CallSyntax::kMistral) + 1;

ReplyFormat format_of(uint8_t choice) {
  static const auto tools = std::make_shared<const nlohmann::ordered_json>(nlohmann::ordered_json::parse(R"([
      {"type": "function", "function": {"name": "f", "parameters": {"type": "object", "properties":
       {"s": {"type": "string"}, "n": {"type": "integer"}, "o": {"type": ["object", "null"]}}}}}])"));
  return {.calls = static_cast<CallSyntax>(choice % 8 % kSyntaxes),
          .reasoning_start = "<think>",
          .reasoning_end = "</think>",
          .starts_in_reasoning = (choice & 8) != 0,
          .continues = (choice & 16) != 0,
          .call_ends_reasoning = (choice & 32) == 0,
          .tools = tools};
}

}  // namespace

std::vector<std::string> seeds() {
  const auto seed = [](CallSyntax syntax, const char* text) { return static_cast<char>(syntax) + std::string(text); };
  return {
      seed(CallSyntax::kQwenJson, R"(<think>a</think> b<tool_call>{"name": "f", "arguments": {"s": "é"}}</tool_call>)"),
      seed(CallSyntax::kQwenXml,
           "<tool_call>\n<function=f>\n<parameter=n>\n3\n</parameter>\n<parameter=o>\n{\"a\": [1]}\n</parameter>\n"
           "</function>\n</tool_call>"),
      seed(CallSyntax::kLfm2,
           R"(<|tool_call_start|>[f(s='a\x41', o={"b": (None, True, -1.5e3)}), f()]<|tool_call_end|>)"),
      seed(CallSyntax::kLlama3, R"(<|python_tag|>{"name": "f", "parameters": {"n": 1}}; {"name": "f"})"),
      seed(CallSyntax::kGemma4, R"(<|tool_call>call:f{s:<|"|>a<|"|>,o:{b:[1,true]}}<tool_call|>)"),
      seed(CallSyntax::kMistral,
           R"([TOOL_CALLS]f[CALL_ID]a1[ARGS]{"n": 2}[TOOL_CALLS][{"name": "f", "arguments": {}}])"),
  };
}

void feed(std::string_view input) {
  if (input.empty()) return;
  const ReplyFormat format = format_of(input[0]);
  ReplyStream stream;
  std::vector<std::string> characters;
  std::string text;
  for (const char& byte : input.substr(1)) text += characters.emplace_back(stream.push({&byte, 1}));

  const test::Reply whole = test::parse_pieces(format, {text});
  expect(whole == test::parse_pieces(format, {characters.begin(), characters.end()}),
         "pieces give what the whole does");
  ReplyParser parser(format);
  for (const auto& parts : {parser.push(text), parser.finish()}) {
    for (const ReplyDelta& part : parts) {
      if (part.kind != ReplyDelta::Kind::kCall) continue;
      expect(nlohmann::ordered_json::parse(part.call.arguments, nullptr, false).is_object(), "arguments are an object");
    }
  }
}

}  // namespace quern::fuzz
