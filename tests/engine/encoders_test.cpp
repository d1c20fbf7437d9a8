// tests/e2e compares encoders with Sentence Transformers.
#include "backends/cpu/cpu_backend.h"
#include "engine/harness.h"
#include "support/tiny_encoders.h"

namespace quern::test {
namespace {

constexpr int kContext = 150;

// The hidden states of each text, which is a pair from its middle on.
std::vector<Rows> encode(Runner& runner, const std::vector<Tokens>& texts) {
  std::vector<Rows> states(texts.size());
  for (size_t i = 0; i < texts.size(); ++i) {
    Request request = Runner::asking(texts[i], 1, states[i]);
    request.embeddings = true;
    request.second_text = static_cast<int>(texts[i].size() / 2);
    runner.engine.submit(std::move(request));
  }
  runner.engine.run();
  return states;
}

class AnyEncoder : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Quickly, AnyEncoder, ::testing::ValuesIn(kEncoderFamilies));

TEST_P(AnyEncoder, AgreesWithTheReference) {
  const Loaded model(make_tiny_encoder(GetParam()));
  Runner cpu(model, {.context = kContext}, make_cpu_backend({}));
  Runner reference(model, {.context = kContext});
  const std::vector<Tokens> texts = {random_tokens(kTinyWindow)};
  EXPECT_THAT(encode(cpu, texts)[0], ::testing::Pointwise(::testing::FloatNear(5e-3F), encode(reference, texts)[0]));
}

TEST_P(AnyEncoder, KeepsItsBitsInAnyBatchAndReusesNothing) {
  const Loaded model(make_tiny_encoder(GetParam()));
  std::vector<Tokens> texts;
  for (const int length : {1, kContext, 64, 1, 65, 129, 3, 64, 40}) texts.push_back(random_tokens(length));
  Runner together(model, {.context = kContext, .sequences = 5, .step_tokens = 16},
                  make_cpu_backend({.thread_config = {2}}));
  const std::vector<Rows> states = encode(together, texts);
  for (size_t i = 0; i < texts.size(); ++i) {
    Runner alone(model, {.context = kContext}, make_cpu_backend({.thread_config = {1}}));
    EXPECT_TRUE(same_bits(states[i], encode(alone, {texts[i]})[0])) << i;
  }
}

TEST(Encoders, GiveNoLogits) {
  const Loaded model(make_tiny_encoder("bert"));
  EXPECT_THAT(error_of([&] { Runner(model).logits({1}, 1); }), HasSubstr("is an encoder"));
}

TEST(Encoders, RefuseARerankerWithoutItsPooler) {
  TinyModel model = make_tiny_encoder("bert");
  model.tensors["cls.output.weight"] = {WeightType::kF32, {64, 1, 1, 1}, std::vector<float>(64)};
  EXPECT_THAT(error_of([&] { const Loaded loaded(model); }), HasSubstr("load the original repository"));
}

}  // namespace
}  // namespace quern::test
