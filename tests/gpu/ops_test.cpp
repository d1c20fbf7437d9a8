// Each op and weight type on the emulator, against the reference back end.
#include "backends/compare_batches.h"
#include "backends/compare_ops.h"
#include "backends/cpu/check.h"
#include "backends/gpu/packing.h"
#include "backends/trial_program.h"
#include "gpu/emulated.h"

namespace quern::test {
namespace {

void expect_agreement(const Emulated& gpu, int tokens, WeightType cache = WeightType::kF16) {
  for (const auto& [op, error, limit] : compare_ops(*emulated_gpu(gpu), *make_reference_backend(), tokens, cache)) {
    // The reference rounds nothing itself, so the limits are tighter than beside the CPU.
    EXPECT_LT(error, limit > 0.01 ? 0.04 : 1e-3) << op << ", " << gpu.vendor << ", " << tokens << " tokens";
  }
}

TEST(GpuOps, AgreeInEveryOrderOfThreads) {
  for (const char* vendor : {"cuda", "hip"}) {
    for (const int order : {0, 1, 2}) expect_agreement({vendor, order}, order == 2 ? 17 : order == 1 ? 12 : 5);
  }
}

// One expert gets every token.
TEST(GpuOps, AgreeAtTheEdgesOfATile) {
  for (const int tokens : {32, 33, 47, 48, 49, 64, 65}) expect_agreement({.units = tokens % 2 == 0 ? 1 : 132}, tokens);
  expect_agreement({.vendor = "hip", .units = 1}, 49);
}

TEST(GpuOps, AgreeWithAnEightBitCache) {
  for (const char* vendor : {"cuda", "hip"}) expect_agreement({vendor}, 3, WeightType::kQ8_0);
}

// A device of one unit takes the large tile, and one of many splits the columns among its blocks.
TEST(GpuOps, GiveTheSameBitsInEveryKernel) {
  BatchTrial trial = {.width = 256, .hidden = 256, .head_width = 64, .positions = 70, .step_tokens = 70, .repeats = 1};
  for (const Emulated& gpu : {Emulated{.units = 1}, {.units = 132}, {.vendor = "hip", .units = 132}})
    EXPECT_THAT(compare_batches(*emulated_gpu(gpu), trial), ::testing::IsEmpty()) << gpu.vendor << ", " << gpu.units;
  trial.weights = WeightType::kF16;
  trial.positions = trial.step_tokens = 18;
  EXPECT_THAT(compare_batches(*emulated_gpu({.units = 132}), trial), ::testing::IsEmpty());
}

// Rows of 768 weights, whose six chunks the four warps of a block cannot share evenly, and rows of 256.
TEST(GpuOps, NarrowMatricesHaveTheSameBitsInPromptsAndDecoding) {
  using enum WeightType;
  constexpr int kTokens = 20;
  for (const WeightType type :
       {kIQ1_S, kIQ1_M, kIQ2_XXS, kIQ2_XS, kIQ2_S, kIQ3_XXS, kIQ3_S, kQ2_K, kQ3_K, kQ4_K, kQ5_K, kQ6_K}) {
    for (const int width : {256, 512, 768}) {
      TrialProgram made(width);
      const Value out = made.program.add_value(64);
      const std::vector<uint8_t> bytes = random_weights(type, width * 64, made.random);
      const Tensor matrix = {"", type, {width, 64, 1, 1}, bytes.data()};
      made.program.ops.emplace_back(Linear{made.x, {}, {{.product = {matrix}, .out = out}}});
      made.finish(out);
      const TrialSequence sequence(kTokens, kTokens, kTokens, kF16);
      const std::unique_ptr<Backend> gpu = emulated_gpu();
      gpu->load(made.program, sequence.capacity);
      const Rows prompt = sequence.run_all(*gpu);
      EXPECT_TRUE(same_bits(sequence.run(*gpu, kTokens - 1, kTokens, 1), Rows(prompt.end() - 64, prompt.end())))
          << type_info(type).name << ", " << width;
    }
  }
}

struct HeadShape {
  int key_width;
  int value_width;
  int group;
  int window;
  WeightType cache;
  const char* vendor;
  bool latent = false;
};

// Attention alone, at the end of a sequence of three splits. The window begins within the first.
TEST(GpuOps, AttentionHasTheSameBitsInPromptsAndDecoding) {
  constexpr int kPositions = 1040;
  constexpr int kOutputs = 20;
  for (const auto [key_width, value_width, group, window, cache, vendor, latent] :
       {HeadShape{8, 8, 1, 0, WeightType::kF16, "cuda"},
        {40, 160, 9, 530, WeightType::kF16, "cuda"},
        {64, 64, 3, 0, WeightType::kQ8_0, "hip"},
        {168, 136, 2, 0, WeightType::kF16, "cuda", true},
        {40, 32, 2, 0, WeightType::kQ8_0, "hip", true}}) {
    TrialProgram made((group + 1) * key_width + value_width);
    const Value out = made.program.add_value(group * value_width);
    made.program.window = window;
    made.program.caches = {{1, key_width, value_width, window > 0, latent}};
    made.program.ops.emplace_back(StoreKv{0, made.x.slice(0, key_width), made.x.slice(key_width, value_width)});
    made.program.ops.emplace_back(Attention{.queries = made.x.slice(key_width + value_width, group * key_width),
                                            .out = out,
                                            .sinks = latent ? made.vector(group, 5, 8) : VectorId{}});
    made.finish(out);
    const TrialSequence sequence(kPositions, kPositions, kOutputs, cache);
    const std::unique_ptr<Backend> gpu = emulated_gpu({vendor});
    const std::unique_ptr<Backend> reference = make_reference_backend();
    gpu->load(made.program, sequence.capacity);
    reference->load(made.program, sequence.capacity);
    const Rows prompt = sequence.run_all(*gpu);
    EXPECT_THAT(prompt, ::testing::Pointwise(::testing::FloatNear(cache == WeightType::kF16 ? 2e-3 : 3e-2),
                                             sequence.run_all(*reference)));
    Rows decoded;
    for (int position = kPositions - kOutputs; position < kPositions; position += 5)
      std::ranges::copy(sequence.run(*gpu, position, position + 5, 5), std::back_inserter(decoded));
    EXPECT_TRUE(same_bits(decoded, prompt)) << key_width;
  }
}

TEST(GpuOps, SubnormalWeightsSurviveInstructionsThatFlushThem) {
  TrialProgram made(128);
  const Value out = made.program.add_value(16);
  made.program.ops.emplace_back(
      Linear{made.x, {}, {{.product = {made.floats(WeightType::kF16, {128, 16, 1, 1}, 5e-5F), 1e4F}, .out = out}}});
  made.finish(out);
  const TrialSequence sequence(1, 1, 1, WeightType::kF16);
  const auto logits_of = [&](const std::unique_ptr<Backend>& backend) {
    backend->load(made.program, sequence.capacity);
    return sequence.run_all(*backend);
  };
  EXPECT_THAT(logits_of(emulated_gpu({"hip"})),
              ::testing::Pointwise(::testing::FloatNear(0.01), logits_of(make_reference_backend())));
}

// A table that is also the head is read from the head's packed matrix.
TEST(GpuOps, TiedEmbeddingsAreLookedUpOnTheDevice) {
  constexpr int kWidth = 256;
  for (const TypeInfo& type : all_types()) {
    if (type.decode == nullptr) continue;
    std::mt19937 random(1);
    const std::vector<uint8_t> bytes = random_weights(type.type, kWidth * 20, random);
    const Tensor table = {"", type.type, {kWidth, 20, 1, 1}, bytes.data()};
    Program program;
    program.embedding = program.add_value(kWidth);
    program.logits = program.add_value(20);
    program.ops = {Embed{.table = table, .scale = 2, .out = program.embedding},
                   Linear{program.embedding, {}, {{.product = {table}, .out = program.logits}}}};
    for (const char* vendor : {"cuda", "hip"}) {
      const std::unique_ptr<Backend> gpu = emulated_gpu({vendor});
      gpu->load(program, {.step_tokens = 3, .step_outputs = 3, .context = 3});
      const Step step = {.tokens = {3, 12, 19}, .spans = {{0, 3, 3}}, .embeddings = true};
      const Logits got = gpu->run(step);
      for (int row = 0; row < 3; ++row) {
        std::vector<float> expected(kWidth);
        decode_weights(type.type, table.row(step.tokens[row]), expected);
        const float size = std::abs(std::ranges::max(expected, {}, [](float x) { return std::abs(x); }));
        for (float& weight : expected) weight *= 2;
        EXPECT_THAT(got.row(row), ::testing::Pointwise(::testing::FloatNear(size * 1e-6F), expected)) << type.name;
      }
    }
  }
}

TEST(GpuOps, WeightsTakeLittleMoreThanInTheFile) {
  for (const TypeInfo& type : all_types()) {
    if (type.decode == nullptr) continue;
    const gpu::Packing packing(type.type, {.warp_lanes = 32});
    EXPECT_LE(packing.band_bytes(256), 1.15 * gpu::kBandRows * type.bytes(256)) << type.name;
  }
}

TEST(GpuOps, ALatentCacheIsKeptOnce) {
  TrialProgram made(576);
  made.program.caches = {{.heads = 1, .key_width = 576, .value_width = 512, .values_in_keys = true}};
  made.program.ops.emplace_back(StoreKv{0, made.x, made.x.slice(0, 512)});
  made.finish(made.x);
  EXPECT_EQ(emulated_gpu()->memory_need(made.program, {}).page, 2 * 576 * kPageTokens);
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
  EXPECT_THAT(error_of([&] { emulated_gpu()->load(program, {}); }),
              HasSubstr("no op for delta-rule heads of over 128"));
}

}  // namespace
}  // namespace quern::test
