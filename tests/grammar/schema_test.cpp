// tests/e2e/test_grammar.py checks many more schemas against an outside validator.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "grammar/matching.h"
#include "text/grammar/json_schema.h"
#include "text/grammar/network.h"
#include "text/grammar/schema_compiler.h"

namespace quern::test {
namespace {

using grammar::Json;

Grammar compile(std::string_view schema, Unenforced* unenforced = nullptr) {
  return grammar_from_schema(Json::parse(schema), unenforced);
}

void expect_values(std::string_view schema, const Texts& members, const Texts& others,
                   Unenforced* unenforced = nullptr) {
  const Grammar grammar = compile(schema, unenforced);
  for (const std::string& text : members) EXPECT_TRUE(matches(grammar, text)) << schema << " on " << text;
  for (const std::string& text : others) EXPECT_FALSE(matches(grammar, text)) << schema << " on " << text;
}

std::string repeated(std::string_view text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += fmt::format(fmt::runtime(text), i);
  return all;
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

TEST(Schema, WhatNoDraftDefinesIsSkipped) {
  expect_values(R"({"id": "urn:a", "self": {"format": 3}, "maxlength": 1, "type": "string", "format": "colour"})",
                {R"("teal")"}, {"1"});
}

TEST(Schema, OlderDraftsAreRead) {
  expect_values(
      R"({"type": "integer", "minimum": 1, "exclusiveMinimum": true, "maximum": 3, "exclusiveMaximum": false})",
      {"2", "3"}, {"1", "4"});
  expect_values(R"({"items": [{"const": 1}], "additionalItems": {"const": 2}})", {"[1,2,2]"}, {"[2]", "[1,1]"});
}

TEST(Schema, ReferencesFollowIdsAndAnchors) {
  expect_values(
      R"({"$id": "urn:top", "prefixItems": [{"$ref": "#one"}, {"$ref": "urn:inner"}, {"$ref": "urn:top#/$defs/n"}],
      "$defs": {"n": {"$anchor": "one", "const": 1},
                "inner": {"$id": "urn:inner", "$ref": "#/$defs/n", "$defs": {"n": {"const": 2}}}}})",
      {"[1,2,1]"}, {"[2]", "[1,1]", "[1,2,2]"});
}

TEST(Schema, MultiplesAreDecimal) {
  expect_values(R"({"multipleOf": 0.01, "minimum": 0})", {"0.07", "19.9", "3"}, {"0.001", "-0.01"});
  expect_values(R"({"type": "integer", "multipleOf": 2.5})", {"-5", "10"}, {"2.5", "3"});
  expect_values(R"({"enum": [0.3, 0.35], "multipleOf": 0.1})", {"0.3"}, {"0.35"});
}

TEST(Schema, AValueOfOneOptionFailsTheOthers) {
  expect_values(R"({"oneOf": [{"type": "integer"}, {"type": "number"}]})", {"1.5"}, {"1", "1.0", "1e1"});
  expect_values(R"({"type": "string", "oneOf": [{"pattern": "a"}, {"maxLength": 2}]})", {R"("bb")", R"("bba")"},
                {R"("ba")", R"("bbb")", R"("\u0061")"});
  expect_values(
      R"({"properties": {"r": {}, "w": {}, "h": {}}, "oneOf": [{"required": ["r"]}, {"required": ["w", "h"]}]})",
      {R"({"r":1,"w":1})", R"({"w":1,"h":1})"}, {R"({"w":1})", R"({"r":1,"w":1,"h":1})"});
  expect_values(R"({"oneOf": [{"items": {"type": "null"}}, {"items": {"type": "integer"}}]})", {"[1,2]", "[null]"},
                {"[]", "[1,null]"});
}

TEST(Schema, ListedValuesCanBeRuledOut) {
  expect_values(R"({"not": {"enum": [1, 2.5, "a", null]}})", {"2", "2.51", R"("ab")", "true"},
                {"1", "1.0", "2.50", R"("a")", "null"});
}

TEST(Schema, DisputedWhiteSpaceIsNotWritten) {
  expect_values(R"({"pattern": "^\\s\\S$"})", {R"(" a")"}, {"\"\uFEFFz\"", R"(" \u001c")"});
  expect_values(R"({"patternProperties": {"^\\s$": {}}})", {R"({" ":1})"}, {"{\"\uFEFF\":1}"});
}

TEST(Schema, AFormatIsNeverCountedOnToFail) {
  expect_values(R"({"type": ["string", "null"], "not": {"type": "string", "format": "date"}})", {"null"}, {R"("x")"});
}

TEST(Schema, DependenciesCostLittleEach) {
  const std::string schema =
      fmt::format(R"({{"properties": {{{}"z": {{}}}}, "dependencies": {{{}"z": []}}}})",
                  repeated(R"("a{0}": {{}}, "b{0}": {{}}, )", 30), repeated(R"("a{0}": ["b{0}"], )", 30));
  expect_values(schema, {"{}", R"({"b3":1,"a29":1,"b29":1})"}, {R"({"a3":1,"b29":1})"});
}

TEST(Schema, ListedItemsAreKeptUnique) {
  expect_values(R"({"items": {"enum": [1, 2, 1.0, 3]}, "uniqueItems": true, "maxItems": 2})", {"[]", "[3,1]"},
                {"[1,1]", "[1,1.0]", "[1,2,3]"});
  expect_values(
      fmt::format(R"({{"items": {{"enum": [{}null]}}, "uniqueItems": true, "minItems": 2}})", repeated("{}, ", 40)),
      {"[0,39]", "[3,4,null]"}, {"[3]", "[3,3]", "[3,4,3]"});
}

TEST(Schema, MembersMayComeInAnyOrder) {
  const auto unordered = [](std::string_view schema) {
    return grammar::schema_grammar(Json::parse(schema), grammar::MemberOrder::kAny, nullptr);
  };
  const Grammar grammar = unordered(R"({"properties": {"a": {}, "b": {}, "c": {}, "d": false}, "required": ["b"]})");
  for (int code = 0; code < 125; ++code) {
    std::string names;
    std::string text;
    for (int rest = code; rest > 0; rest /= 5) {
      names += "abcde"[rest % 5];
      text += fmt::format(R"({}"{}":1)", text.empty() ? "" : ",", names.back());
    }
    std::ranges::sort(names);
    EXPECT_EQ(matches(grammar, "{" + text + "}"), names == "b" || names == "ab" || names == "bc" || names == "abc")
        << text;
  }
  GrammarMatcher matcher = matcher_for(grammar);
  ASSERT_TRUE(feed(matcher, R"({"c":1,"b":1,"a":1)"));
  EXPECT_FALSE(matcher.allows(',')) << "no member is left to follow it";
  EXPECT_THAT(error_of([&] { unordered(R"({"properties": {"a": {}, "b": {"$ref": "#"}}, "required": ["b"]})"); }),
              HasSubstr("no text can match"));
}

// Each with a part of its message.
const std::pair<std::string, std::string> kBeyondAGrammar[] = {
    {R"({"properties": {"a": {"items": {"uniqueItems": true}}}})", "'uniqueItems' at #/properties/a/items"},
    {R"({"$ref": "#/$defs/A", "$defs": {"A": {"$dynamicRef": "#a"}}})", "'$dynamicRef' at #/$defs/A"},
    {R"({"anyOf": [{}, {"contains": {}, "maxContains": 3}]})", "'maxContains' at #/anyOf/1"},
    {R"({"pattern": "a(?=b)c"})", "'pattern' at #: look-ahead"},
    {R"({"pattern": "(a)\\1"})", "'pattern' at #: the escape \\1"},
    {R"({"pattern": "((a{999}){999}){999}"})", "parts with its counts written out"},
    {R"({"patternProperties": {"(": {}}, "additionalProperties": false})", "'patternProperties' at #"},
    {R"({"pattern": "^a+$", "minLength": 500000})", "'minLength' at #"},
    {R"({"multipleOf": 0.12345})", "'multipleOf' at #"},
    {R"({"minLength": -1})", "'minLength' at #"},
    {R"({"type": "text"})", "'type' at #"},
    {R"({"required": true})", "'required' at #"},
    {R"({"type": "object", "minProperties": 2})", "'minProperties' at #"},
    {R"({"type": "string", "oneOf": [{"format": "ipv4"}, {"format": "ipv6"}]})", "'oneOf' at #: no value was found"},
    {R"({"type": "object", "not": {"enum": [{"a": 1}]}})", "'not' at #: no value was found"},
    {R"({"$ref": "other.json"})", "'$ref' at #"},
    {R"({"$ref": "#/$defs/Gone"})", "'$ref' at #"},
    {R"({"anyOf": [{"$ref": "#"}]})", "'$ref' at #/anyOf/0: it leads back"},
    {repeated(R"({{"not": )", 40) + "{}" + std::string(40, '}'), "more than 32 schemas in a row"},
    {R"({"items": 3})", "#/items must be an object"},
    {"[]", "# must be an object"},
    {R"({"type": "integer", "minimum": 1.2, "maximum": 1.8})", "no text can match the schema"},
    {R"({"type": "object", "required": ["a"], "properties": {"a": {"$ref": "#"}}})", "no text can match the schema"},
    {"{\"const\": " + std::string(200, '[') + std::string(200, ']') + "}", "deeper than the limit of 128"},
};

TEST(Schema, WhatAStrictOneIsRefusedForAnotherReports) {
  for (const auto& entry : kBeyondAGrammar) {
    EXPECT_THAT(error_of([&] { compile(entry.first); }), HasSubstr(entry.second)) << entry.first;
    Unenforced unenforced;
    compile(entry.first, &unenforced);
    EXPECT_THAT(unenforced, ::testing::Contains(HasSubstr(entry.second))) << entry.first;
  }
}

TEST(Schema, TheRestIsStillEnforced) {
  Unenforced unenforced;
  expect_values(R"({"required": ["a"], "properties": {
      "a": {"items": {"type": "string", "pattern": "\\b", "maxLength": 1}, "uniqueItems": true},
      "b": {"type": "string", "oneOf": [{"format": "ipv4"}, {"format": "date"}]},
      "c": {"type": "integer", "not": {"const": 0}}}})",
                {R"({"a":["x","x"],"b":"2000-01-01","c":1})"},
                {"{}", R"({"a":["xy"]})", R"({"a":[1]})", R"({"a":[],"b":"x"})", R"({"a":[],"c":0})"}, &unenforced);
  EXPECT_THAT(unenforced, ElementsAre(HasSubstr("'pattern'"), HasSubstr("'uniqueItems'"), HasSubstr("'oneOf'")));
}

TEST(Schema, TheReportIsShort) {
  Unenforced unenforced;
  compile(fmt::format(R"({{"properties": {{{}"z": {{}}}}}})", repeated(R"("a{}": {{"type": 1}}, )", 100)), &unenforced);
  EXPECT_EQ(unenforced.size(), 21U);
  EXPECT_THAT(unenforced.back(), HasSubstr("further keywords"));
}

TEST(Schema, ChoicesThatMultiplyAreRefusedOrElseLeftOut) {
  const std::string schema = fmt::format(R"({{"type": "null", "allOf": [{}{{}}]}})",
                                         repeated(R"({{"if": {{"minimum": {}}}, "then": {{"minLength": 1}}}}, )", 40));
  EXPECT_THAT(error_of([&] { compile(schema); }), HasSubstr("steps to work out"));
  Unenforced unenforced;
  expect_values(schema, {"null"}, {"1"}, &unenforced);
  EXPECT_THAT(unenforced, ElementsAre(HasSubstr("'if'")));
}

TEST(Schema, TheSchemasOfOneGrammarShareALimit) {
  grammar::Builder builder;
  grammar::Speller speller(builder, builder.nothing());
  builder.schema_steps() = 20'000'000;
  Unenforced unenforced;
  const grammar::Expr value = compile_schema(builder, speller, Json::parse(R"({"required": ["a"]})"),
                                             grammar::Notation::kJson, grammar::kObject, "tool", &unenforced);
  EXPECT_THAT(unenforced, ElementsAre(HasSubstr("and those before it")));
  const Grammar grammar = std::move(builder).finish(value);
  EXPECT_TRUE(matches(grammar, R"({"b": 1})"));
  EXPECT_FALSE(matches(grammar, "1"));
}

}  // namespace
}  // namespace quern::test
