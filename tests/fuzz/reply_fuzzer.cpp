// The input's first two bytes choose a dialect and its state. The rest is what a model said, in which a byte from 0xF5
// up stands for a control token.
#include <deque>

#include "chat/families.h"
#include "chat/replies.h"
#include "fuzz/driver.h"
#include "text/utf8.h"

namespace quern::fuzz {
namespace {

using Json = nlohmann::ordered_json;
using test::sample_tools;

constexpr uint8_t kFirstControl = 0xF5;

struct Speaker {
  explicit Speaker(const test::Family& family)
      : model(family),
        vocabulary(model.tokenizer),
        prompt(model.build(test::kQuestion, {.tools = &sample_tools(), .reasoning = {.budget = 40}})) {}

  test::ChatModel model;
  GrammarVocabulary vocabulary;
  ChatPrompt prompt;
};

const std::deque<Speaker>& speakers() {
  static const std::deque<Speaker> all = [] {
    std::deque<Speaker> made;
    for (const test::Family& family : test::families_with_calls()) made.emplace_back(family);
    return made;
  }();
  return all;
}

// Control tokens are the vocabulary's last.
Token token_for(const Tokenizer& tokenizer, uint8_t byte) {
  return byte < kFirstControl ? byte : tokenizer.size() - 1 - (byte - kFirstControl);
}

void check_calls(const test::Reply& reply) {
  for (const std::string& call : reply.calls) {
    const size_t start = call.find('{');
    const Json arguments = Json::parse(call.substr(start, call.rfind('}') + 1 - start), nullptr, false);
    expect(arguments.is_object(), "arguments are an object");
    expect(call.starts_with("sky ") || call.starts_with("now "), "a call names an offered tool");
  }
  for (const std::string& text : {reply.reasoning, reply.content, reply.open_call})
    expect(valid_utf8_length(text) == text.size(), "text is valid UTF-8");
}

// Leaves out the tokens that the guard forbids.
void check_guarded(const Speaker& speaker, std::string_view text) {
  const Tokenizer& tokenizer = speaker.model.tokenizer;
  const ChatPrompt& prompt = speaker.prompt;
  ReplyGuard guard(prompt.format, prompt.grammar, prompt.rules, tokenizer, &speaker.vocabulary);
  std::vector<Token> tokens;
  for (const uint8_t byte : text) {
    const Token token = token_for(tokenizer, byte);
    if (!tokenizer.ends_generation(token) && guard.allows(token)) guard.accept(tokens.emplace_back(token));
  }
  check_calls(test::parse_tokens(prompt.format, tokenizer, tokens));
}

}  // namespace

std::vector<std::string> seeds() {
  const Json messages = Json::parse(R"([{"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "So é", "reasoning_content": "Hm", "tool_calls": [
      {"function": {"name": "sky", "arguments": {"city": "a\"\n", "days": 3, "wind": true, "at": [{"x y": null}]}}},
      {"function": {"name": "now"}}]}])");
  std::vector<std::string> all;
  for (const Speaker& speaker : speakers()) {
    const Tokenizer& tokenizer = speaker.model.tokenizer;
    const ChatPrompt whole =
        speaker.model.builder.build(messages, {.tools = &sample_tools(), .add_generation_prompt = false});
    std::string seed = {static_cast<char>(all.size()), 0};
    for (const Token token : std::span(whole.tokens).subspan(speaker.prompt.tokens.size()))
      seed += static_cast<char>(token < 256 ? token : kFirstControl + tokenizer.size() - 1 - token);
    all.push_back(std::move(seed));
  }
  return all;
}

void feed(std::string_view input) {
  if (input.size() < 2) return;
  const Speaker& speaker = speakers()[static_cast<uint8_t>(input[0]) % speakers().size()];
  const Tokenizer& tokenizer = speaker.model.tokenizer;
  const auto state = static_cast<uint8_t>(input[1]);
  ReplyFormat format = speaker.prompt.format;
  format.starts_in_reasoning = format.starts_in_reasoning != ((state & 1) != 0);
  format.continues = (state & 2) != 0;
  format.constrained = (state & 4) != 0;
  format.reasoning = static_cast<ReasoningFormat>((state >> 3 & 3) % 3);
  const std::vector<std::string> stops = (state & 32) != 0 ? test::Texts{"\n\n", "a<", "</think>"} : test::Texts{};

  std::vector<Token> tokens;
  for (const uint8_t byte : input.substr(2)) tokens.push_back(token_for(tokenizer, byte));
  check_calls(test::parse_tokens(format, tokenizer, tokens, stops));
  const std::string text = tokenizer.decode(tokens, true);
  expect(test::parse_pieces(format, {text}, stops) == test::parse_pieces(format, test::bytes_of(text), stops),
         "pieces give what the whole does");
  if ((state & 64) == 0) check_guarded(speaker, input.substr(2));
}

}  // namespace quern::fuzz
