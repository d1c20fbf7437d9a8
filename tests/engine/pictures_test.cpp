// tests/e2e compares pictures with Transformers.
#include "backends/cpu/cpu_backend.h"
#include "program/identity.h"
#include "support/picture_prompts.h"

namespace quern::test {
namespace {

constexpr int kContext = 200;

Rows logits_alone(const PictureModel& model, uint8_t seed = 3, int length = 140) {
  Rows rows;
  Runner(model, {.context = kContext}, make_cpu_backend({.thread_config = {1}})).run(model.asking(rows, seed, length));
  return rows;
}

class AnyPictureModel : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Quickly, AnyPictureModel, ::testing::ValuesIn(kPictureFamilies));

TEST_P(AnyPictureModel, AgreesWithTheReference) {
  const PictureModel model(GetParam());
  Rows expected;
  Runner(model, {.context = kContext}).run(model.asking(expected));
  EXPECT_THAT(logits_alone(model), ::testing::Pointwise(::testing::FloatNear(2e-2F), expected));
}

TEST_P(AnyPictureModel, KeepsItsBitsInAnyBatchAndTellsPicturesApart) {
  const PictureModel model(GetParam());
  Runner runner(model, {.context = kContext, .sequences = 4, .step_tokens = 16, .pool_tokens = 2 * kContext},
                make_cpu_backend({.thread_config = {2}}));
  runner.engine.submit({.prompt = {1}, .max_tokens = 60});
  std::array<Rows, 6> rows;
  for (int i = 0; i < std::ssize(rows); ++i) runner.engine.submit(model.asking(rows[i], 3 + i % 2, 140 + i));
  runner.engine.run();
  for (int i = 0; i < std::ssize(rows); ++i)
    EXPECT_TRUE(same_bits(rows[i], logits_alone(model, 3 + i % 2, 140 + i))) << i;
  EXPECT_EQ(runner.engine.stats().encoded_tiles, 4);
  EXPECT_FALSE(same_bits(logits_alone(model, 0), logits_alone(model, 1)));
}

TEST_P(AnyPictureModel, LeavesTextAndSavedCachesAsTheyWere) {
  const PictureModel model(GetParam());
  const Loaded plain(GetParam());
  const Tokens text = random_tokens(50);
  EXPECT_TRUE(same_bits(Runner(model, {}, make_cpu_backend({})).logits(text, 3),
                        Runner(plain, {}, make_cpu_backend({})).logits(text, 3)));
  EXPECT_EQ(settings_hash(model.program()), settings_hash(plain.program()));
}

TEST(Pictures, AreNotSharedBetweenOwners) {
  const PictureModel model("llama");
  Runner runner(model, {.context = kContext}, make_cpu_backend({}));
  for (const uint8_t owner : {1, 2}) {
    Rows rows;
    Request request = model.asking(rows);
    request.owner = {owner};
    EXPECT_EQ(runner.run(std::move(request)).cached_tokens, 0);
  }
  EXPECT_EQ(runner.engine.stats().encoded_tiles, 6);
}

TEST(Pictures, ThatCannotBeEncodedFailOnlyTheirOwnRequest) {
  const PictureModel model("llama");
  Runner runner(model, {.context = kContext, .sequences = 2}, make_cpu_backend({}));
  Rows good;
  Rows bad;
  std::string message;
  Request request = model.asking(bad, 9);
  request.tiles.back().encode = []() -> std::vector<float> { fail("no pixels"); };
  request.on_error = [&](const Error& error) { message = error.what(); };
  runner.engine.submit(model.asking(good));
  EXPECT_EQ(runner.run(std::move(request)).finish, Finish::kFailed);
  EXPECT_EQ(message, "no pixels");
  EXPECT_TRUE(same_bits(good, logits_alone(model)));
}

TEST(Tiling, StaysWithinItsLimitsAtAnySize) {
  using pictures::Tiling;
  std::mt19937 random(1);
  const auto side = [&] { return 1 + static_cast<int>(random() % (1 << random() % 16)); };
  for (int round = 0; round < 5000; ++round) {
    Tiling tiling = {static_cast<Tiling::Style>(round % 5), {}, 32, 512, 2048, 64, 256, 2, 10, 2};
    tiling.limit_tokens(side() % 300, side() % 300);
    const pictures::Layout layout = plan_layout(tiling, {side(), side()});
    size_t anchors = 0;
    for (size_t at = 0; (at = layout.markers.find(tiling.anchor().marker, at)) != std::string::npos; ++at) ++anchors;
    ASSERT_EQ(anchors, layout.tiles().size());
    for (const pictures::Size tile : layout.tiles()) {
      ASSERT_TRUE(tile.area() > 0 && tile.width % 32 == 0 && tile.height % 32 == 0) << round;
      ASSERT_LE(tile.area() / 32 / 32, tiling.most_tile_tokens()) << round;
    }
  }
}

}  // namespace
}  // namespace quern::test
