// The tokens that a grammar offers as a draft.
#include <nlohmann/json.hpp>
#include <random>

#include "grammar/matching.h"
#include "text/grammar/json_schema.h"

namespace quern::test {
namespace {

Grammar three_members() {
  return grammar_from_schema(nlohmann::ordered_json::parse(R"({"required": ["abc", "b", "é"], "properties": {
      "abc": {"type": "string"}, "b": {"const": "abc"}, "é": {"type": "integer"}}})"));
}

std::string forced_after(const Grammar& grammar, std::string_view start) {
  GrammarMatcher matcher = matcher_for(grammar);
  EXPECT_TRUE(feed(matcher, start));
  return small_tokenizer().decode(matcher.forced(32), true);
}

TEST(ForcedTokens, ReachToTheNextChoice) {
  const Grammar grammar = Grammar::from_gbnf(R"(root ::= [xy] "abc" <|mark|> "é" ("é" | "è") "z"?)");
  EXPECT_EQ(forced_after(grammar, ""), "");
  EXPECT_EQ(forced_after(grammar, "x"), "abc<|mark|>é");
  EXPECT_EQ(forced_after(Grammar::from_gbnf(R"(root ::= "ab" "c"?)"), ""), "ab");
}

TEST(ForcedTokens, AreCutAsTheTokenizerCutsThem) {
  EXPECT_THAT(matcher_for(Grammar::from_gbnf(R"(root ::= "abcabcd")")).forced(8),
              ElementsAre(*small_tokenizer().find("abcabc"), 'd'));
  EXPECT_THAT(matcher_for(Grammar::from_gbnf(R"(root ::= "x"{1000})")).forced(2), ElementsAre('x', 'x'));
}

TEST(ForcedTokens, RepeatTheEarlierWhiteSpace) {
  EXPECT_EQ(forced_after(three_members(), R"({"abc": "x,y")"), R"(, "b": "abc", "é":)");
  EXPECT_EQ(forced_after(three_members(), R"({"abc":"x, y","b)"), R"(":"abc","é":)");
  EXPECT_EQ(forced_after(three_members(), "{\n  \"abc\": \"\",\n  \"b"), "\": \"abc\",\n  \"é\":");
}

TEST(ForcedTokens, AreAlwaysAllowedAndChangeNothing) {
  const Grammar grammar = three_members();
  const int size = small_tokenizer().size();
  std::mt19937 random(1);
  size_t offered = 0;
  for (int round = 0; round < 10; ++round) {
    GrammarMatcher asked = matcher_for(grammar);
    GrammarMatcher plain = matcher_for(grammar);
    for (int step = 0; step < 20 && !plain.complete(); ++step) {
      std::vector<Token> next = asked.forced(1 + random() % 6);
      offered += next.size();
      const std::vector<Token> allowed = unmasked(plain, size);
      ASSERT_EQ(unmasked(asked, size), allowed);
      if (next.empty() || random() % 2 == 0) next = {allowed[random() % allowed.size()]};
      for (const Token token : next) {
        ASSERT_TRUE(plain.allows(token));
        plain.accept(token);
        asked.accept(token);
      }
    }
  }
  EXPECT_GT(offered, 50U);
}

}  // namespace
}  // namespace quern::test
