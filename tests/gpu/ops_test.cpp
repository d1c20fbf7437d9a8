// Each op and weight type on the emulator, against the reference back end.
#include "backends/compare_ops.h"
#include "gpu/emulated.h"

namespace quern::test {
namespace {

void expect_agreement(const std::string& vendor, int order, int tokens, WeightType cache = WeightType::kF16) {
  for (const auto& [op, error] : compare_ops(*emulated_gpu(vendor, order), *make_reference_backend(), tokens, cache)) {
    const bool has_bytes = op.find_first_of("Q4") != std::string::npos || op.find("product") != std::string::npos ||
                           op.starts_with("experts") || (op.ends_with("attention") && cache == WeightType::kQ8_0);
    EXPECT_LT(error, has_bytes ? 0.04 : 1e-3) << op << ", " << vendor << ", " << tokens << " tokens";
  }
}

TEST(GpuOps, AgreeInEveryOrderOfThreads) {
  for (const char* vendor : {"cuda", "hip"}) {
    for (const int order : {0, 1, 2}) expect_agreement(vendor, order, order == 2 ? 17 : 5);
  }
}

// One expert gets every token.
TEST(GpuOps, AgreeAtTheEdgesOfATile) {
  for (const int tokens : {32, 33, 47, 48, 49}) expect_agreement("cuda", 2, tokens);
  expect_agreement("hip", 2, 49);
}

TEST(GpuOps, AgreeWithAnEightBitCache) {
  for (const char* vendor : {"cuda", "hip"}) expect_agreement(vendor, 2, 3, WeightType::kQ8_0);
}

// Attention alone, on keys that are already in the pages: more stretches than there are splits.
TEST(GpuOps, AttentionMergesItsSplits) {
  constexpr int kPosition = 2400;
  std::mt19937 random(1);
  std::vector<float> table(24 * kTinyVocabulary);
  for (float& value : table) value = std::normal_distribution<float>()(random);
  Program program;
  const Value x = program.add_value(24);
  program.embedding = program.add_value(8);
  program.logits = program.add_value(8);
  program.caches = {{1, 8, 8}};
  program.ops = {
      Embed{.table = {"", WeightType::kF32, {24, kTinyVocabulary, 1, 1}, reinterpret_cast<uint8_t*>(table.data())},
            .out = x},
      StoreKv{0, x.slice(0, 8), x.slice(8, 8)}, Attention{.queries = x.slice(16, 8), .out = program.embedding},
      Combine{.in = program.embedding, .out = program.logits}};
  const auto last_logits = [&](const std::unique_ptr<Backend>& backend) {
    Engine engine(program, *backend, {.context = kPosition, .step_tokens = 1024});
    Rows rows;
    Tokens prompt = random_tokens(kPosition);
    for (Token& token : prompt) token %= program.vocabulary();
    engine.submit(Runner::asking(prompt, 1, rows));
    engine.run();
    return rows;
  };
  EXPECT_THAT(last_logits(emulated_gpu()),
              ::testing::Pointwise(::testing::FloatNear(1e-4), last_logits(make_reference_backend())));
}

TEST(GpuOps, AMissingOpIsNamedAtLoad) {
  Program program;
  program.logits = program.embedding = program.add_value(256);
  program.ops = {DeltaRule{256,
                           program.logits,
                           program.logits,
                           program.logits,
                           program.logits.slice(0, 1),
                           program.logits.slice(0, 1),
                           {},
                           {},
                           {},
                           program.logits}};
  EXPECT_THAT(error_of([&] { emulated_gpu()->load(program, {}); }), HasSubstr("no delta-rule op for heads of 256"));
}

}  // namespace
}  // namespace quern::test
