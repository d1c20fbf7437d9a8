// Everything that the hub decides from names alone.
#include "hub/choose.h"
#include "hub/http.h"
#include "hub/model_name.h"
#include "hub/remote.h"
#include "support/testing.h"

namespace quern::test {
namespace {

using namespace hub;

TEST(Choose, ListsOnlyLanguageModelsAndEachOnce) {
  EXPECT_THAT(model_files({"README.md", "imatrix.gguf", "m-imatrix-Q4_0.gguf", "mmproj-F16.gguf", "mtp-m-Q8_0.gguf",
                           "dflash-m-Q4_K_M.gguf", "a/eagle3-m.gguf", "DSpark-m-F16.gguf", "big/m-00002-of-00002.gguf",
                           "big/m-00001-of-00002.gguf", "M.GGUF"}),
              ElementsAre("m-imatrix-Q4_0.gguf", "big/m-00001-of-00002.gguf", "M.GGUF"));
}

TEST(Choose, TellsDraftersFromModels) {
  const Names paths = {"m-Q8_0.gguf",          "m-MTP-Q4_0.gguf", "m-mtp-F16.gguf", "MTP-m.gguf",
                       "M-DFlash-Q4_K_M.gguf", "m.eagle3.gguf",   "dflash2-m.gguf"};
  EXPECT_THAT(model_files(paths), ElementsAre("m-Q8_0.gguf", "m-MTP-Q4_0.gguf"));
  EXPECT_THAT(drafter_files(paths, {"mtp"}), ElementsAre("m-mtp-F16.gguf", "MTP-m.gguf"));
  EXPECT_THAT(drafter_files(paths, {"dflash", "eagle3"}), ElementsAre("M-DFlash-Q4_K_M.gguf", "m.eagle3.gguf"));
  const Names all_with_heads = {"m-mtp-Q4_0.gguf", "m-mtp-Q8_0.gguf"};
  EXPECT_EQ(model_files(all_with_heads), all_with_heads);
  EXPECT_TRUE(drafter_files(all_with_heads, {"mtp"}).empty());
}

TEST(Choose, TakesTheNearestDrafter) {
  const Names drafters = {"mtp-BF16.gguf", "mtp-Q4_0.gguf", "mtp-Q4_K_M.gguf", "mtp-Q8_0.gguf", "big/mtp-F16.gguf"};
  EXPECT_EQ(nearest_companion(drafters, "m-Q4_K_M.gguf"), "mtp-Q4_K_M.gguf");
  EXPECT_EQ(nearest_companion(drafters, "small/m-IQ3_S.gguf"), "mtp-Q4_0.gguf");
  EXPECT_EQ(nearest_companion(drafters, "m-F16.gguf"), "mtp-BF16.gguf");
  EXPECT_EQ(nearest_companion(drafters, "big/m-Q8_0.gguf"), "big/mtp-F16.gguf");
  EXPECT_EQ(nearest_companion({"big/mtp-F16.gguf"}, "m.gguf"), std::nullopt);
}

TEST(Choose, MatchesAQuantAsAWholeWord) {
  const Names models = {"m-BF16.gguf", "m-Q4_K_M.gguf", "m-UD-Q4_0.gguf", "m.f16.gguf", "m-Q4_0.gguf", "Q6_K/m.gguf"};
  EXPECT_EQ(choose_model(models, "F16", "here"), "m.f16.gguf");
  EXPECT_EQ(choose_model(models, "q4_0", "here"), "m-Q4_0.gguf");
  EXPECT_EQ(choose_model(models, "UD-Q4_0", "here"), "m-UD-Q4_0.gguf");
  EXPECT_EQ(choose_model(models, "m-UD-Q4_0.gguf", "here"), "m-UD-Q4_0.gguf");
  EXPECT_EQ(choose_model(models, "Q6_K", "here"), "Q6_K/m.gguf");
  EXPECT_EQ(error_of([&] { choose_model(models, "Q4_K", "here"); }),
            "here has no Q4_K model; it has BF16, Q4_K_M, Q4_0, F16, Q6_K");
}

TEST(Choose, DefaultsAsLlamaCppDoes) {
  EXPECT_EQ(choose_model({"m-Q8_0.gguf", "m-Q4_K_M.gguf"}, "", "here"), "m-Q4_K_M.gguf");
  EXPECT_EQ(choose_model({"m-Q4_0.gguf", "m-Q8_0.gguf"}, "", "here"), "m-Q8_0.gguf");
  EXPECT_EQ(choose_model({"m-IQ2_XS.gguf", "m-Q4_0.gguf"}, "", "here"), "m-IQ2_XS.gguf");
  EXPECT_EQ(choose_model({"model.gguf"}, "", "here"), "model.gguf");
}

TEST(Choose, FindsEveryPartFromAny) {
  EXPECT_THAT(parts_of("a/m-00002-of-00002.gguf"), ElementsAre("a/m-00001-of-00002.gguf", "a/m-00002-of-00002.gguf"));
  EXPECT_THAT(parts_of("m-1-of-2.gguf"), ElementsAre("m-1-of-2.gguf"));
}

TEST(Paths, MustStayInsideTheirFolder) {
  for (const char* path : {"a", "a/b.gguf", ".hidden", "a..b"}) EXPECT_TRUE(stays_inside(path)) << path;
  for (const char* path : {"", "/a", "a/", "..", "a/../b", "./a", "a\\b", "a\nb"})
    EXPECT_FALSE(stays_inside(path)) << path;
}

TEST(Addresses, EncodeAllButSlashes) {
  // The case of the digits depends on the version of libcurl.
  EXPECT_THAT(url_encoded("/a b/é#1?%.gguf"), ::testing::StrCaseEq("/a%20b/%C3%A9%231%3F%25.gguf"));
}

TEST(Addresses, NameAModel) {
  const std::pair<const char*, ModelName> cases[] = {
      {"a/b", {"a/b"}},
      {"a/b:latest", {"a/b"}},
      {"a/b:b-q4_0.gguf", {"a/b", "B-Q4_0"}},
      {"hf.co/a/b:q4_0", {"a/b", "Q4_0"}},
      {"https://huggingface.co/a/b/", {"a/b"}},
      {"https://huggingface.co/a/b?local-app=llama.cpp#usage", {"a/b"}},
      {"https://huggingface.co/a/b/tree/main", {"a/b"}},
      {"https://huggingface.co/a/b/tree/main/UD-Q4_K_XL", {"a/b", "UD-Q4_K_XL"}},
      {"https://huggingface.co/a/b/blob/main/README.md", {"a/b"}},
      {"https://huggingface.co/a/b/blob/main/c/d%20e.gguf", {"a/b", "", "c/d e.gguf"}},
      {"https://huggingface.co/a/b/resolve/main/c.gguf?download=true", {"a/b", "", "c.gguf"}},
      {"https://huggingface.co/a/b?show_file_info=c.gguf", {"a/b", "", "c.gguf"}},
  };
  for (const auto& [text, name] : cases) {
    EXPECT_EQ(parse_model_name(text), name) << text;
    EXPECT_EQ(parse_model_name_unless_path(text), name) << text;
  }
  for (const char* text : {"a", "a/b/c", "https://huggingface.co/a", "https://example.com/a/b", "hf.co/../b"}) {
    EXPECT_EQ(parse_model_name(text), std::nullopt) << text;
  }
  EXPECT_EQ(parse_model_name_unless_path("models/b.gguf"), std::nullopt);
  EXPECT_THAT(error_of([] { parse_model_name("hf.co/a/b/tree/v2"); }), HasSubstr("only the main branch"));
}

TEST(Replies, SayHowLongToWait) {
  EXPECT_EQ(asked_wait({429, {{"RATELIMIT", R"("api"; r=0; t=55)"}, {"RETRY-AFTER", "3"}}}), 56);
  EXPECT_EQ(asked_wait({429, {{"RATELIMIT", R"("api";r=10;t=55)"}, {"RETRY-AFTER", "3"}}}), 3);
  EXPECT_EQ(asked_wait({503, {{"RATELIMIT", R"("api";r=0;t=55)"}}}), std::nullopt);
}

TEST(Requests, TakeAFileAbove50GbInRanges) {
  constexpr int64_t kGb = 1'000'000'000;
  EXPECT_EQ(range_end(0, 50 * kGb), std::nullopt);
  EXPECT_EQ(range_end(0, 55 * kGb), 10 * kGb);
  EXPECT_EQ(range_end(48 * kGb, 55 * kGb), 55 * kGb);
}

TEST(Addresses, FollowOnlyTheNextLink) {
  EXPECT_EQ(next_page(R"(</next?p=1>; rel="prev", </p=3>; rel="next")"), "/p=3");
  EXPECT_EQ(next_page(R"(</p=1>; rel="prev")"), "");
  EXPECT_EQ(next_page("<cut off"), "");
}

}  // namespace
}  // namespace quern::test
