// A template that would never end, or would use up the stack or the memory, gives an Error.
#include "support/testing.h"
#include "text/jinja/template.h"

namespace quern::test {
namespace {

std::string error_in(const std::string& source, const jinja::Limits& limits = {}) {
  return error_of([&] { jinja::Template(source).render({}, limits); });
}

std::string repeated(std::string_view text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

std::string repeatedly_set(std::string_view start, std::string_view next) {
  return fmt::format("{{% set n = namespace(v={}) %}}{{% for i in range(100000) %}}{{% set n.v = {} %}}{{% endfor %}}",
                     start, next);
}

TEST(Limits, StopEndlessWork) {
  const std::string loops = repeated("{% for i in range(1000) %}", 5) + repeated("{% endfor %}", 5);
  EXPECT_THAT(error_in(loops, {.steps = 100'000}), HasSubstr("limit of 100000 steps"));
}

TEST(Limits, AllowALookAtEveryPairOfMessages) {
  const jinja::Template pairs(
      "{% for a in messages %}{% for b in messages %}{% if a == b %}{% endif %}{% endfor %}{% endfor %}");
  const jinja::Entries variables = {{jinja::Value::of_string("messages"), jinja::Value(jinja::Items(100))}};
  EXPECT_EQ(error_of([&] { pairs.render(variables, {.steps = 1000}); }), "(no error)");
  EXPECT_THAT(error_of([&] { pairs.render(variables, {.steps = 1000, .max_paired_items = 10}); }),
              HasSubstr("limit of 2600 steps"));
}

TEST(Limits, StopWorkThatNobodyWaitsFor) {
  int looks = 0;
  const jinja::Budget::Watch watch([&looks] { return ++looks < 2; });
  EXPECT_THAT(error_in(repeated("{% for i in range(1000) %}", 5) + repeated("{% endfor %}", 5)),
              HasSubstr("nobody waits"));
  EXPECT_EQ(looks, 2);
}

TEST(Limits, StopEndlessRecursion) {
  for (const char* source :
       {"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}",
        "{% set n = namespace() %}{% set n.self = n %}{{ n }}"}) {
    EXPECT_THAT(error_in(source), HasSubstr("recursion is deeper"));
  }
}

TEST(Limits, StopGrowth) {
  EXPECT_THAT(error_in("{{ 'a' * 10**15 }}"), HasSubstr("a text is longer"));
  EXPECT_THAT(error_in("{{ [1] * 10**12 }}"), HasSubstr("bytes of memory"));
  EXPECT_THAT(error_in(repeatedly_set("'a'", "n.v + n.v"), {.text_bytes = 1 << 16}), HasSubstr("a text is longer"));
  EXPECT_THAT(error_in(repeatedly_set("[1]", "n.v + n.v"), {.memory_bytes = 1 << 23}), HasSubstr("bytes of memory"));
  EXPECT_THAT(error_in(repeatedly_set("[]", "[n.v]")), HasSubstr("nested deeper"));
  EXPECT_THAT(error_in(repeatedly_set("2", "n.v * n.v")), HasSubstr("64 bits"));
}

TEST(Limits, StopDeepSyntax) {
  for (const auto& [open, close] :
       {std::pair("(", ")"), {"[", "]"}, {"f(", ")"}, {"a[", "]"}, {"not ", ""}, {"-", ""}, {"1 if 1 else ", ""}}) {
    EXPECT_THAT(error_in("{{ " + repeated(open, 2000) + "1" + repeated(close, 2000) + " }}"), HasSubstr("nesting"));
  }
  for (const char* link : {"+1", "|e", ".a", "()", " or 1"}) {
    EXPECT_THAT(error_in("{{ a" + repeated(link, 2000) + " }}"), HasSubstr("an expression is longer"));
  }
  EXPECT_THAT(error_in(repeated("{% if 1 %}", 2000)), HasSubstr("nesting"));
  EXPECT_THAT(error_in(std::string(jinja::kMaxSourceBytes + 1, 'a')), HasSubstr("the limit is"));
}

TEST(Limits, AllowALongChainOfNamespaces) {
  EXPECT_EQ(error_in(repeatedly_set("1", "namespace(v=n.v)")), "(no error)");
}

TEST(Limits, KeepMacrosAndLoopsWithinTheirBlocks) {
  const std::string start = "{% set n = namespace() %}{% for i in [1, 2] if i %}";
  EXPECT_THAT(error_in(start + "{% macro m() %}{% endmacro %}{% set n.m = m %}{% endfor %}{{ n.m() }}"),
              HasSubstr("has ended"));
  EXPECT_THAT(error_in(start + "{% set n.l = loop %}{% break %}{% endfor %}{{ n.l.length }}"), HasSubstr("has ended"));
}

TEST(Limits, EveryCutOfATemplateParsesOrNamesALine) {
  const std::string source = read_file("chat/templates/typed_tools.jinja");
  ASSERT_GT(source.size(), 1000);
  for (size_t size = 0; size < source.size(); ++size) {
    EXPECT_THAT(error_of([&] { const jinja::Template parsed(source.substr(0, size)); }),
                ::testing::AnyOf("(no error)", ::testing::StartsWith("line ")));
  }
}

}  // namespace
}  // namespace quern::test
