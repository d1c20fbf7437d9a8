// walk_schema MODEL: reads {"schema", "walks", "texts"} and prints {"walks", "accepted"}, which are random texts drawn
// through the mask with the model's vocabulary, and whether each given text matches.
#include <cmath>
#include <iostream>
#include <nlohmann/json.hpp>
#include <random>

#include "base/error.h"
#include "gguf/reader.h"
#include "text/grammar/json_schema.h"
#include "text/tokenizer/tokenizer.h"

namespace {

using namespace quern;
using Json = nlohmann::ordered_json;

// Tokens that close something grow likelier as the text grows, so that it ends.
std::string walk(GrammarMatcher matcher, const Tokenizer& tokenizer, std::mt19937& random) {
  std::string text;
  std::vector<float> logits(tokenizer.size());
  for (;;) {
    std::ranges::fill(logits, 0);
    matcher.mask(logits);
    std::vector<Token> allowed;
    std::vector<Token> closing;
    for (Token token = 0; token < tokenizer.size(); ++token) {
      if (std::isinf(logits[token])) continue;
      allowed.push_back(token);
      if (tokenizer.piece(token).find_first_of("\"]}") != std::string_view::npos) closing.push_back(token);
    }
    const auto& pool = !closing.empty() && random() % 400 < 20 + text.size() ? closing : allowed;
    const Token token = pool[random() % pool.size()];
    matcher.accept(token);
    if (tokenizer.ends_generation(token)) return text;
    text += tokenizer.piece(token);
  }
}

bool matches(GrammarMatcher matcher, const Tokenizer& tokenizer, const std::string& text) {
  for (const Token token : tokenizer.encode(text, {.add_special = false, .parse_special = false})) {
    if (!matcher.allows(token)) return false;
    matcher.accept(token);
  }
  return matcher.complete();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) fail("usage: walk_schema MODEL");
  const Tokenizer tokenizer(gguf::File(argv[1]).metadata());
  const GrammarVocabulary vocabulary(tokenizer);
  const Json request = Json::parse(std::cin);
  const Grammar grammar = grammar_from_schema(request.at("schema"));

  Json result = {{"walks", Json::array()}, {"accepted", Json::array()}};
  std::mt19937 random(1);
  for (int left = request.at("walks"); left > 0; --left)
    result["walks"].push_back(walk({grammar, vocabulary}, tokenizer, random));
  for (const Json& text : request.at("texts"))
    result["accepted"].push_back(matches({grammar, vocabulary}, tokenizer, text));
  std::cout << result << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
