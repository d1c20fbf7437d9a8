// The input is a JSON schema if it starts with a brace, and else GBNF. It is compiled, and followed at random.
#include <nlohmann/json.hpp>
#include <random>

#include "fuzz/driver.h"
#include "grammar/matching.h"
#include "text/grammar/json_schema.h"

namespace quern::fuzz {
namespace {

// The text, if it comes to an end.
std::optional<std::string> walk(const Grammar& grammar, size_t seed) {
  const Tokenizer& tokenizer = test::small_tokenizer();
  std::minstd_rand random(seed);
  GrammarMatcher matcher = test::matcher_for(grammar);
  std::string text;
  for (int step = 0; step < 12 && !matcher.complete(); ++step) {
    const std::vector<Token> allowed = test::unmasked(matcher, tokenizer.size());
    const Token token = allowed[random() % allowed.size()];
    expect(matcher.allows(token), "the mask agrees with `allows`");
    matcher.accept(token);
    text += tokenizer.piece(token, true);
  }
  return matcher.complete() ? std::optional(text) : std::nullopt;
}

bool is_json(const std::string& text) {
  try {
    return !nlohmann::ordered_json::parse(text).is_discarded();
  } catch (const nlohmann::ordered_json::out_of_range&) {
    return true;  // with a number that no double holds
  } catch (const nlohmann::ordered_json::parse_error&) {
    return false;
  }
}

}  // namespace

std::vector<std::string> seeds() {
  return {
      "root ::= (\"a\" | [^b-d\\n\\u00e9])+ item{1,3} .?\nitem ::= \"(\" item* \")\" | # note\n  \"\\x41\"\n",
      "root ::= <think> !<[258]>* <|mark|> rest{2,}\nrest ::= [0-9] | \"\"\n",
      R"({"type": "object", "properties": {"a": {"enum": [1, "b", null]}, "c": {"const": [true]}}, "required": ["a"],
          "additionalProperties": false})",
      R"({"type": "array", "prefixItems": [{"type": "boolean"}], "items": {"$ref": "#/$defs/n"}, "minItems": 1,
          "maxItems": 3, "$defs": {"n": {"anyOf": [{"type": "null"}, {"$ref": "#"}]}}})",
      R"({"type": "integer", "minimum": -15, "exclusiveMaximum": 1200, "multipleOf": 5})",
      R"({"type": "number", "exclusiveMinimum": 0.25, "maximum": 1e3})",
      R"({"type": "string", "pattern": "^(ab|\\d{2,3})+[^x]?$", "minLength": 2, "maxLength": 9})",
      R"({"oneOf": [{"type": "string", "format": "date"}, {"allOf": [{"type": ["integer", "null"]}, {}]}]})",
  };
}

void feed(std::string_view input) {
  if (!input.starts_with('{')) {
    walk(Grammar::from_gbnf(input), input.size());
    return;
  }
  const auto schema = nlohmann::ordered_json::parse(input, nullptr, false);
  if (schema.is_discarded()) return;
  const std::optional<std::string> text = walk(grammar_from_schema(schema), input.size());
  expect(!text || is_json(*text), "a schema's text is JSON");
}

}  // namespace quern::fuzz
