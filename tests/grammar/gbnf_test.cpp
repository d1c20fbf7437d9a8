#include <random>

#include "grammar/matching.h"

namespace quern::test {
namespace {

void expect_language(std::string_view source, const Texts& members, const Texts& others) {
  const Grammar grammar = Grammar::from_gbnf(source);
  for (const std::string& text : members) EXPECT_TRUE(matches(grammar, text)) << source << " on " << text;
  for (const std::string& text : others) EXPECT_FALSE(matches(grammar, text)) << source << " on " << text;
}

std::string error_in(const std::string& source) {
  return error_of([&] { matcher_for(Grammar::from_gbnf(source)); });
}

std::string times(std::string_view text, int count) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

TEST(Gbnf, ReadsEveryConstruct) {
  expect_language(R"(root ::= "a" | "b" "c" |)", {"", "a", "bc"}, {"b", "abc"});
  expect_language(R"(root ::= "\x41\u00e9\U0001F600\n\"\\")", {"Aé😀\n\"\\"}, {"A"});
  expect_language(R"(root ::= [a-cя\]-] [^a-z] .)", {"-é😀", "]Aa", "я\n\n"}, {"dAa", "aaa", "aA"});
  expect_language(R"(root ::= "a"* "b"+ "c"?)", {"b", "aabbc"}, {"", "ac", "bcc"});
  expect_language(R"(root ::= "a"{2} "b"{2,} "c"{1,3} "d"{0})", {"aabbc", "aabbbbccc"},
                  {"abbc", "aabc", "aabbcccc", "aabbcd"});
  expect_language(R"(root ::= ("a"{2} "b"){2} "c"{2}?)", {"aabaab", "aabaabcc"}, {"aab", "aabab", "aabaabc"});
  expect_language(
      "# sums\r\nroot ::=\r\n  a-term (\r\n \"+\" # more\r\n a-term)*\r\na-term ::= [0-9] |\n \"x\"\n | \"(\" root "
      "\")\"",
      {"1", "x+(2+(3))"}, {"1+", "(1"});
}

TEST(Gbnf, RulesThatMatchNothingOrNoTextAreFollowed) {
  expect_language("root ::= a a \"x\" a\na ::= b b\nb ::= \"y\"?", {"x", "yyyyxyy"}, {"yyyyyx"});
  expect_language(R"(root ::= ("a"*)* ("b"?){2,3})", {"", "aab", "bbb"}, {"bbbb"});

  GrammarMatcher matcher = matcher_for(Grammar::from_gbnf("root ::= \"a\" loop{2} | \"b\"\nloop ::= \"c\" loop"));
  EXPECT_THAT(unmasked(matcher, 300), ElementsAre('b'));
}

TEST(Gbnf, ErrorsGiveTheLine) {
  const std::pair<std::string, std::string> cases[] = {
      {"root ::= a\n\na ::= b", "line 3: the rule 'b' is not defined"},
      {"a ::= \"x\"", "no rule named 'root'"},
      {"\nroot = \"x\"", "line 2: expected '::=', not '='"},
      {"root ::= \"x", "the text that begins on line 1"},
      {"root ::= (\"x\"\n", "line 2: expected ')'"},
      {"root ::= \"\\q\"", "line 1: expected a known escape"},
      {"root ::= \"\\u12\"", "4 hexadecimal digits"},
      {"root ::= \"\xFF\"", "not valid UTF-8"},
      {"root ::= [z-a]", "runs backwards"},
      {"root ::= \"a\"{3,2}", "runs backwards"},
      {"root ::= \"a\"{99999999999}", "line 1: a number must be below"},
      {"root ::= * \"a\"", "not '*'"},
      {"root ::= \"a\"\nroot ::= \"b\"", "line 2: the rule 'root' is defined twice"},
      {"root ::= sum\nsum ::= \"-\"? sum \"+\" | \"1\"", "'sum' (line 2) can begin with itself"},
      {"root ::= (root \"a\"){2,3} | \"b\"", "'root' (line 1) can begin with itself"},
      {"root ::= \"a\" root", "no text can match the rule 'root'"},
      {"root ::= " + times("(", 100'000), "nested deeper than the limit of 200"},
      {"root ::= <missing>", "<missing>, which is not in the vocabulary"},
      {"root ::= <[9999]>", "token 9999"},
  };
  for (const auto& [source, message] : cases) EXPECT_THAT(error_in(source), HasSubstr(message));
}

TEST(Gbnf, LongChainsNeedNoStack) {
  std::string source = "root ::= r0 \"b\"" + times("?", 20'000) + "\nr20000 ::= \"a\"\n";
  for (int i = 0; i < 20'000; ++i) source += fmt::format("r{} ::= r{}\n", i, i + 1);
  expect_language(source, {"ab"}, {});
  expect_language(R"x(root ::= "(" root ")" | "")x", {times("(", 30'000) + times(")", 30'000)}, {});
}

TEST(Gbnf, ACountCostsNothingToRaise) {
  const Grammar grammar = Grammar::from_gbnf(R"(root ::= (("a"{2,2000000000} "b"){1,2000000000}){1,2000000000})");
  EXPECT_TRUE(matches(grammar, "aabaaab"));
  EXPECT_FALSE(matches(grammar, "aabab"));
}

TEST(Gbnf, AmbiguityIsFollowedOrRefused) {
  // Keeping a stack for each reading would take 2^200 of them.
  expect_language(R"(root ::= "a" root "b" | "a" root "c" | "")", {times("a", 200) + times("bc", 100)}, {"aab"});
  EXPECT_THAT(error_in(R"(root ::= ("a"?){2000000000})"), HasSubstr("too ambiguous"));
}

TEST(Matcher, EndsOnlyWhenComplete) {
  const Token end = *small_tokenizer().find("<|im_end|>");
  GrammarMatcher matcher = matcher_for(Grammar::from_gbnf(R"(root ::= "x" "y"?)"));
  EXPECT_THAT(unmasked(matcher, 500), ElementsAre('x'));
  EXPECT_THAT(error_of([&] { matcher.accept(end); }), HasSubstr("does not allow"));
  matcher.accept('x');
  EXPECT_THAT(unmasked(matcher, 500), ElementsAre('y', end));
  EXPECT_THAT(error_of([&] { unmasked(matcher, 'y'); }), HasSubstr("no token"));
  EXPECT_FALSE(matcher.allows(-1));
  EXPECT_FALSE(matcher.allows(499));
}

TEST(Matcher, AllowsPartsOfCharactersButNoInvalidOnes) {
  expect_language("root ::= .*", {"\x7F\u0080\u07FF\u0800\uD7FF\uE000\uFFFF\U00010000\U0010FFFF"},
                  {"\x80", "\xC0\x80", "\xC3", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF4\x90\x80\x80"});
  GrammarMatcher matcher = matcher_for(Grammar::from_gbnf(R"(root ::= "aéb")"));
  matcher.accept(*small_tokenizer().find("a\xC3"));
  EXPECT_THAT(unmasked(matcher, 300), ElementsAre(0xA9, *small_tokenizer().find("\xA9"
                                                                                "b")));
}

TEST(Matcher, ControlTokensMatchOnlyByName) {
  const Token mark = *small_tokenizer().find("<|mark|>");
  const Token think = *small_tokenizer().find("<think>");
  EXPECT_FALSE(matcher_for(Grammar::from_gbnf("root ::= .*")).allows(mark));

  GrammarMatcher matcher = matcher_for(Grammar::from_gbnf("root ::= <think> !<|mark|>* <|mark|> <[65]>"));
  EXPECT_THAT(unmasked(matcher, 300), ElementsAre(think));
  for (const Token token : {think, Token{'x'}, think}) matcher.accept(token);
  EXPECT_EQ(std::ssize(unmasked(matcher, 300)), small_tokenizer().size() - 1);
  matcher.accept(mark);
  EXPECT_THAT(unmasked(matcher, 300), ElementsAre('A'));
}

TEST(Matcher, TheMaskIsWhatIsAllowed) {
  std::mt19937 random(1);
  for (const char* source : {
           R"(root ::= ("\"" ([^"\\\x00-\x1f] | "\\n"){0,20} "\"" [,:}])+)",
           R"(root ::= ([a-c]{20,45} "é")+)",
           R"(root ::= ([^"]{3,14} "\"")+)",
           R"(root ::= ([a-c]{1,30} [ 0-9]+ | .{2} "é" | <|mark|>)*)",
           R"(root ::= .{0,5} "abc" .{0,18} "\n" root?)",
       }) {
    GrammarMatcher matcher = matcher_for(Grammar::from_gbnf(source));
    for (int step = 0; step < 150; ++step) {
      std::vector<Token> allowed;
      for (Token token = 0; token < small_tokenizer().size(); ++token) {
        if (matcher.allows(token)) allowed.push_back(token);
      }
      ASSERT_EQ(unmasked(matcher, small_tokenizer().size()), allowed) << source << " at step " << step;
      matcher.accept(allowed[random() % allowed.size()]);
    }
  }
}

TEST(Matcher, ForgettingOldStatesKeepsTheCountAndTheStack) {
  GrammarMatcher matcher = matcher_for(Grammar::from_gbnf("root ::= \"[\" root \"]\" | one{60000}\none ::= [a-c]"));
  ASSERT_TRUE(feed(matcher, "[[" + times("a", 59'999)));
  EXPECT_THAT(unmasked(matcher, 300), ElementsAre('a', 'b', 'c'));
  ASSERT_TRUE(feed(matcher, "a]]"));
  EXPECT_TRUE(matcher.complete());
}

}  // namespace
}  // namespace quern::test
