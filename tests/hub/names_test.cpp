// Everything that the hub decides from names alone.
#include "hub/choose.h"
#include "hub/http.h"
#include "hub/remote.h"
#include "support/testing.h"

namespace quern::test {
namespace {

using namespace hub;

TEST(Choose, ListsOnlyLanguageModelsAndEachOnce) {
  EXPECT_THAT(model_files({"README.md", "imatrix.gguf", "m-imatrix-Q4_0.gguf", "mmproj-F16.gguf", "mtp-m-Q8_0.gguf",
                           "big/m-00002-of-00002.gguf", "big/m-00001-of-00002.gguf", "M.GGUF"}),
              ElementsAre("m-imatrix-Q4_0.gguf", "big/m-00001-of-00002.gguf", "M.GGUF"));
}

TEST(Choose, MatchesAQuantAsAWholeWord) {
  const Names models = {"m-BF16.gguf", "m-Q4_K_M.gguf", "m-UD-Q4_0.gguf", "m.f16.gguf", "m-Q4_0.gguf", "Q6_K/m.gguf"};
  EXPECT_EQ(choose_model(models, "F16", "here"), "m.f16.gguf");
  EXPECT_EQ(choose_model(models, "q4_0", "here"), "m-Q4_0.gguf");
  EXPECT_EQ(choose_model(models, "UD-Q4_0", "here"), "m-UD-Q4_0.gguf");
  EXPECT_EQ(choose_model(models, "Q6_K", "here"), "Q6_K/m.gguf");
  EXPECT_EQ(error_of([&] { choose_model(models, "Q4_K", "here"); }),
            "here has no Q4_K model; it has BF16, Q4_K_M, Q4_0, F16, Q6_K");
}

TEST(Choose, DefaultsToATypeThatRuns) {
  EXPECT_EQ(choose_model({"m-Q8_0.gguf", "m-Q4_K_M.gguf"}, "", "here"), "m-Q4_K_M.gguf");
  EXPECT_EQ(choose_model({"m-IQ2_XS.gguf", "m-Q8_0.gguf"}, "", "here"), "m-Q8_0.gguf");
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

TEST(Addresses, EncodeAllButSlashes) { EXPECT_EQ(url_encoded("a b/é#1.gguf"), "a%20b/%C3%A9%231.gguf"); }

TEST(Addresses, FollowOnlyTheNextLink) {
  EXPECT_EQ(next_page(R"(</next?p=1>; rel="prev", </p=3>; rel="next")"), "/p=3");
  EXPECT_EQ(next_page(R"(</p=1>; rel="prev")"), "");
  EXPECT_EQ(next_page("<cut off"), "");
}

}  // namespace
}  // namespace quern::test
