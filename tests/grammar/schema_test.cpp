// tests/e2e/test_grammar.py checks many more schemas against an outside validator.
#include <nlohmann/json.hpp>

#include "grammar/matching.h"
#include "text/grammar/json_schema.h"
#include "text/grammar/network.h"

namespace quern::test {
namespace {

Grammar compile(std::string_view schema) { return grammar_from_schema(nlohmann::ordered_json::parse(schema)); }

void expect_values(std::string_view schema, const Texts& members, const Texts& others) {
  const Grammar grammar = compile(schema);
  for (const std::string& text : members) EXPECT_TRUE(matches(grammar, text)) << schema << " on " << text;
  for (const std::string& text : others) EXPECT_FALSE(matches(grammar, text)) << schema << " on " << text;
}

TEST(Schema, ShapesThatAgentsSend) {
  expect_values(R"({"type": "object", "properties": {}})", {"{}"}, {R"({"a": 1})"});
  expect_values(R"({"type": "string", "pattern": "^\\d{3}-[\\w-]+$"})", {R"("123-a-_")"}, {R"("12-a")", R"("123-")"});
  expect_values(R"({"type": "object"})", {"{}", R"({"a": [1.5e3, {"b": null}], "": "\u00e9"})"}, {"[]", "{,}"});
}

TEST(Schema, ALengthBoundCostsTheSameWhateverItIs) {
  const auto size = [](int bound) {
    const std::string schema = fmt::format(R"({{"type": "array", "minItems": {0}, "maxItems": {0}, "items": {{"anyOf": [
        {{"minLength": {0}, "maxLength": {0}}}, {{"pattern": "^a+b$", "maxLength": {0}}}]}}}})",
                                           bound);
    return compile(schema).network().nodes.size();
  };
  EXPECT_EQ(size(5), size(500'000));
}

TEST(Schema, AChoiceAmongThousandsOfConstantsWorksAsAnEnumDoes) {
  for (const char* keyword : {"anyOf", "oneOf"}) {
    std::string options;
    for (int i = 0; i < 5000; ++i) options += fmt::format(R"({{"const": "v{}", "title": "t"}}, )", i);
    const Grammar grammar = compile(fmt::format(R"({{"{}": [{}{{"type": "null"}}]}})", keyword, options));
    for (const char* text : {R"("v0")", R"("v4999")", "null"}) EXPECT_TRUE(matches(grammar, text)) << keyword << text;
    EXPECT_FALSE(matches(grammar, R"("v5000")"));
    GrammarMatcher matcher = matcher_for(grammar);
    ASSERT_TRUE(feed(matcher, "\""));
    EXPECT_THAT(unmasked(matcher, 300), ElementsAre('v'));
  }
  expect_values(R"({"oneOf": [{"enum": [0, 1, 1, "2", 3]}, {"const": -0.0}, {"const": 2}, {"const": 3.0}]})",
                {"1", "2", R"("2")"}, {"0", "3", "3.0"});
}

TEST(Schema, LengthCountsCharacters) {
  expect_values(R"({"minLength": 2, "maxLength": 2})", {R"("é😀")", R"("\n\ud83d\ude00")"},
                {R"("é")", R"("abc")", R"("a\ud83d")", "\"a\n\""});
}

TEST(Schema, APatternNeverRunsIntoItsLengthBound) {
  GrammarMatcher matcher = matcher_for(compile(R"({"pattern": "^(xy)*z$", "minLength": 2, "maxLength": 4})"));
  ASSERT_TRUE(feed(matcher, "\""));
  EXPECT_THAT(unmasked(matcher, 300), ElementsAre('x'));
  ASSERT_TRUE(feed(matcher, "xy"));
  EXPECT_THAT(unmasked(matcher, 300), ElementsAre('z'));
}

TEST(Schema, WhiteSpaceIsBounded) {
  expect_values(R"({"type": "array"})", {"[ ]", "[1,2]", "[\n  1,\n  2\n]"},
                {" []", "[] ", "[\n\n1]", "[\n" + std::string(41, ' ') + "1]"});
}

TEST(Schema, RangesHoldAtTheirEdges) {
  expect_values(R"({"type": "integer", "minimum": -9223372036854775808, "maximum": 18446744073709551615})",
                {"-9223372036854775808", "18446744073709551615"},
                {"-9223372036854775809", "18446744073709551616", "01"});
  expect_values(R"({"exclusiveMinimum": 0, "exclusiveMaximum": 1})", {"0.5", "0.999999999999999"},
                {"0", "0.0", "-0", "1.0", "0.99999999999999999", "0."});
  expect_values(R"({"exclusiveMinimum": 0, "maximum": 1e-20})", {"0.00000000000000000001"}, {"0.00000000000000000002"});
}

TEST(Schema, RefusalsNameTheKeywordAndItsPath) {
  const std::pair<std::string, std::string> cases[] = {
      {R"({"properties": {"a": {"items": {"uniqueItems": true}}}})", "'uniqueItems' at #/properties/a/items"},
      {R"({"$ref": "#/$defs/A", "$defs": {"A": {"not": {}}}})", "'not' at #/$defs/A"},
      {R"({"anyOf": [{}, {"maxlength": 3}]})", "'maxlength' at #/anyOf/1"},
      {R"({"pattern": "(?=a)b"})", "'pattern' at #: look-around"},
      {R"({"pattern": "(a)\\1"})", "'pattern' at #: the escape \\1"},
      {R"({"pattern": "((a{999}){999}){999}"})", "'pattern' at #: with its counts"},
      {R"({"pattern": "^a+$", "minLength": 500000})", "'minLength' at #"},
      {R"({"format": "colour"})", "'format' at #: the format 'colour'"},
      {R"({"multipleOf": 0.1})", "'multipleOf' at #"},
      {R"({"minLength": -1})", "'minLength' at #"},
      {R"({"type": "text"})", "'type' at #"},
      {R"({"required": true})", "'required' at #"},
      {R"({"type": "object", "minProperties": 2})", "'minProperties' at #"},
      {R"({"oneOf": [{"type": "integer"}, {"type": "number"}]})", "'oneOf' at #: one value may match both"},
      {R"({"$ref": "other.json"})", "'$ref' at #"},
      {R"({"$ref": "#/$defs/Gone"})", "'$ref' at #"},
      {R"({"anyOf": [{"$ref": "#"}]})", "'$ref' at #/anyOf/0: it leads back"},
      {R"({"items": 3})", "#/items must be an object"},
      {R"({"type": "integer", "minimum": 1.2, "maximum": 1.8})", "no text can match the schema"},
      {R"({"type": "object", "required": ["a"], "properties": {"a": {"$ref": "#"}}})", "no text can match the schema"},
      {"{\"const\": " + std::string(200, '[') + std::string(200, ']') + "}", "deeper than the limit of 128"},
  };
  for (const auto& [schema, message] : cases) {
    const std::string source = schema;
    EXPECT_THAT(error_of([&] { compile(source); }), HasSubstr(message));
  }
}

TEST(Schema, ChoicesThatMultiplyAreRefused) {
  std::string schema = R"({"allOf": [{})";
  for (int i = 0; i < 40; ++i) schema += R"(, {"anyOf": [{"minimum": 1}, {"minimum": 2}], "type": "null"})";
  EXPECT_THAT(error_of([&] { compile(schema + "]}"); }), HasSubstr("steps to work out"));
}

}  // namespace
}  // namespace quern::test
