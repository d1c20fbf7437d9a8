#include "text/reply_stream.h"

#include <random>

#include "support/testing.h"
#include "text/utf8.h"

namespace quern::test {
namespace {

using Texts = std::vector<std::string>;

// Feeds `bytes` in three pieces, cut in every possible way.
void expect_reply(const std::string& bytes, const Texts& stops, const std::string& expected,
                  std::optional<std::string_view> stop = std::nullopt) {
  for (size_t first = 0; first <= bytes.size(); ++first) {
    for (size_t second = first; second <= bytes.size(); ++second) {
      ReplyStream stream(stops);
      std::string joined;
      for (const std::string& chunk :
           {stream.push(bytes.substr(0, first)), stream.push(bytes.substr(first, second - first)),
            stream.push(bytes.substr(second)), stream.flush()}) {
        ASSERT_EQ(valid_utf8_length(chunk), chunk.size());
        joined += chunk;
      }
      ASSERT_EQ(joined, expected) << "cut at " << first << " and " << second;
      ASSERT_EQ(stream.stop(), stop);
    }
  }
}

TEST(ReplyStream, KeepsCharactersWhole) { expect_reply("a щ中🙂", {}, "a щ中🙂"); }

TEST(ReplyStream, ReplacesInvalidBytes) {
  expect_reply("x\xFFy\xE4\xB8z", {}, "x\uFFFDy\uFFFDz");
  expect_reply("\xC0\x80 \xED\xA0\x80 \xF4\x90", {}, "\uFFFD\uFFFD \uFFFD\uFFFD\uFFFD \uFFFD\uFFFD");
  expect_reply("x\xF0\x9F\x99", {}, "x\uFFFD");
}

TEST(ReplyStream, HoldsBackOnlyWhatIsUnsettled) {
  ReplyStream stream({"\n", "Ann:"});
  EXPECT_EQ(stream.push(" \xD1"), " ");
  EXPECT_EQ(stream.push("\x89 Ann"), "щ ");
  EXPECT_FALSE(stream.stopped());
  EXPECT_EQ(stream.push("?\nmore"), "Ann?");
  EXPECT_EQ(stream.stop(), "\n");
  EXPECT_EQ(stream.push("still more") + stream.flush(), "");
}

TEST(ReplyStream, StopsAtTheFirstStopToBeCompleted) {
  expect_reply(" Ann?\nAnn:", {"\n", "Ann:"}, " Ann?", "\n");
  expect_reply("aaabx", {"aab"}, "a", "aab");
  expect_reply("abcd", {"abcd", "bc"}, "a", "bc");
  expect_reply("abcd", {"c", "bc"}, "a", "bc");
  expect_reply("шщ中", {"щ中"}, "ш", "щ中");
}

TEST(ReplyStream, ReleasesAnUnfinishedStop) { expect_reply("a Ann", {"Ann:"}, "a Ann"); }

TEST(ReplyStream, IgnoresStopsThatAreNoText) { expect_reply("aщ", {"", "\x89"}, "aщ"); }

TEST(ReplyStream, AgreesWithAPlainSearch) {
  std::mt19937 random(1);
  const auto letters = [&](size_t count) {
    std::string text;
    while (text.size() < count) text += "ab"[random() % 2];
    return text;
  };
  for (int round = 0; round < 300; ++round) {
    const std::string text = letters(20);
    const std::string stop = letters(1 + random() % 7);
    const size_t at = text.find(stop);
    expect_reply(text, {stop}, text.substr(0, at),
                 at == std::string::npos ? std::nullopt : std::optional<std::string_view>(stop));
  }
}

}  // namespace
}  // namespace quern::test
