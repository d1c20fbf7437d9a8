// The input is a JSON schema if it starts with a brace, and else GBNF. It is compiled, and followed at random.
// A schema that is not strict must compile, and if all of it is enforced its texts must be valid.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>

#include "base/error.h"
#include "fuzz/driver.h"
#include "grammar/matching.h"
#include "text/grammar/schema_compiler.h"
#include "text/grammar/schema_facts.h"
#include "text/grammar/schema_reader.h"

namespace quern::fuzz {
namespace {

using grammar::Json;

// The text, if it comes to an end.
std::optional<std::string> walk(const Grammar& grammar, size_t seed) {
  const Tokenizer& tokenizer = test::small_tokenizer();
  std::minstd_rand random(seed);
  GrammarMatcher matcher = test::matcher_for(grammar);
  std::string text;
  for (int step = 0; step < 40 && !matcher.complete(); ++step) {
    const std::vector<Token> allowed = test::unmasked(matcher, tokenizer.size());
    Token token = allowed[random() % allowed.size()];
    for (const Token closing : {Token{'"'}, Token{']'}, Token{'}'}}) {
      if (random() % 2 == 0 && std::ranges::binary_search(allowed, closing)) token = closing;
    }
    expect(matcher.allows(token), "the mask agrees with `allows`");
    matcher.accept(token);
    text += tokenizer.piece(token, true);
  }
  return matcher.complete() ? std::optional(text) : std::nullopt;
}

// Longer numbers change when they are parsed.
bool has_long_number(const std::string& text) {
  const auto is_digit = [](char byte, char /*unused*/) { return byte >= '0' && byte <= '9'; };
  return std::search_n(text.begin(), text.end(), 16, '0', is_digit) != text.end();
}

// Judges the value against the keywords themselves, which shares none of the making of rules.
bool is_valid(const Json& schema, const Json& value) {
  size_t steps = 0;
  grammar::SchemaDocument document("#", nullptr, steps);
  return accepts(document, document.flatten(read_schema(document, schema)), value, grammar::Leaning::kLoosest);
}

void follow_schema(const Json& schema, size_t seed) {
  Unenforced unenforced;
  std::optional<Grammar> compiled;
  try {
    compiled =
        schema_grammar(schema, seed % 2 == 0 ? grammar::MemberOrder::kListed : grammar::MemberOrder::kAny, &unenforced);
  } catch (const Error&) {
    expect(false, "a schema that is not strict is never refused");
    return;
  }
  const std::optional<std::string> text = walk(*compiled, seed);
  if (!text || has_long_number(*text)) return;
  const Json value = Json::parse(*text, nullptr, false);
  expect(!value.is_discarded(), "a schema's text is JSON");
  expect(!unenforced.empty() || is_valid(schema, value), "a schema's text is valid");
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
      R"({"type": "number", "multipleOf": 0.25, "minimum": 0, "exclusiveMinimum": true, "not": {"enum": [1, 2.5]}})",
      R"({"oneOf": [{"pattern": "^(?!ab)(?=.*b)[ab]+$"}, {"maxLength": 2}, {"type": "integer"}, {"multipleOf": 3}]})",
      R"({"properties": {"a": {"enum": [1, 2]}, "b": {"type": "null"}, "c": {"const": 0}}, "maxProperties": 2,
          "if": {"properties": {"a": {"const": 1}}}, "then": {"required": ["b"]}, "else": {"not": {"required": ["b"]}},
          "dependencies": {"b": ["c"], "c": {"minProperties": 2}}})",
      R"({"patternProperties": {"^a": {"type": "null"}, "b$": {"enum": [null, 1]}}, "unevaluatedProperties": false,
          "propertyNames": {"not": {"const": "a"}, "maxLength": 2}, "dependentRequired": {"ab": ["b"]}})",
      R"({"items": {"enum": [1, "a", true]}, "anyOf": [{"uniqueItems": true}, {"contains": {"type": "string"}, "minContains": 1}]})",
      R"({"$id": "urn:a", "prefixItems": [{"$ref": "#n"}], "unevaluatedItems": {"$ref": "urn:a#/$defs/n"},
          "$defs": {"n": {"$anchor": "n", "type": "boolean"}}, "not": {"maxItems": 1}})",
  };
}

void feed(std::string_view input) {
  if (!input.starts_with('{')) {
    walk(Grammar::from_gbnf(input), input.size());
    return;
  }
  const Json schema = Json::parse(input, nullptr, false);
  if (!schema.is_discarded()) follow_schema(schema, input.size());
}

}  // namespace quern::fuzz
