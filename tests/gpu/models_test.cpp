// Whole models on the emulator.
#include "backends/cpu/cpu_backend.h"
#include "backends/gpu/support.h"
#include "backends/split_backend.h"
#include "gpu/emulated.h"

namespace quern::test {
namespace {

class GpuFamily : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Families, GpuFamily, ::testing::ValuesIn(all_tiny_model_names()),
                         [](const auto& test) { return test.param; });

TEST_P(GpuFamily, AgreesWithTheReference) {
  constexpr int kLength = kTinyWindow + 5;
  const Loaded model(GetParam());
  const EngineOptions options = {.context = kLength, .step_outputs = 8};
  if (gpu::lacks_dense_ops(model.program())) {
    EXPECT_THAT(error_of([&] { Runner(model, options, assisted_gpu()).logits({1}, 1); }), HasSubstr("rotated weights"));
    return;
  }
  // Rounding can tip a choice of experts or positions so early that all rows move. A fault would show in every prompt.
  float error = 1;
  for (int seed = 0; seed < 3 && !(error < 0.01); ++seed) {
    const Tokens prompt = random_tokens(kLength, seed);
    error = typical_error(Runner(model, options, assisted_gpu()).logits(prompt, 8),
                          Runner(model, options).logits(prompt, 8));
  }
  EXPECT_LT(error, 0.01);
}

TEST(GpuFamilies, NeedNoCpuForSinksLatentAttentionOrMamba) {
  for (const char* name : {"gpt_oss", "deepseek2", "mamba2", "nemotron_h", "gemma2", "qwen3next"})
    EXPECT_THAT(gpu::missing_features(Loaded(name).program(), {}), ::testing::IsEmpty()) << name;
}

// CPUs on both sides of the cut must give the bits of one, at every place where it may lie.
TEST_P(GpuFamily, CanBeCutBetweenAnyLayers) {
  const Loaded model(GetParam());
  const EngineOptions options = {.context = 20, .step_tokens = 8, .step_outputs = 3};
  const Tokens prompt = random_tokens(20);
  const auto cpu = [] { return make_cpu_backend({.thread_config = {1}}); };
  const Rows whole = Runner(model, options, cpu()).logits(prompt, 3);
  ASSERT_GE(layer_cuts(model.program()).size(), 2);
  for (const size_t at : layer_cuts(model.program())) {
    Runner split(model, options, make_split_backend(cut(model.program(), at), cpu(), cpu(), {}, ""));
    EXPECT_TRUE(same_bits(split.logits(prompt, 3), whole)) << at;
  }
}

// A dense family, and between the others every kind of state and experts. The last keeps some state on the CPU.
class GpuBits : public ::testing::TestWithParam<std::pair<std::string, std::string>> {
 protected:
  static constexpr int kLength = 11;

  Runner runner(EngineOptions options, int order = 2) const {
    options.context = 2 * kPageTokens;
    options.step_outputs = kLength;
    return Runner(model_, options, assisted_gpu({GetParam().second, order}));
  }

  const Loaded model_{make_tiny_model(GetParam().first, WeightType::kQ4_0)};
  const Tokens prompt_ = random_tokens(kLength);
};
INSTANTIATE_TEST_SUITE_P(Families, GpuBits,
                         ::testing::Values(std::pair{"gemma3", "cuda"}, std::pair{"lfm2moe", "hip"},
                                           std::pair{"qwen35", "cuda"}, std::pair{"gpt_oss", "hip"},
                                           std::pair{"deepseek2", "cuda"}, std::pair{"mamba2", "cuda"},
                                           std::pair{"qwen4exp", "cuda"}),
                         [](const auto& test) { return test.param.first + "_" + test.param.second; });

TEST_P(GpuBits, DoNotDependOnTheBatchOrTheCache) {
  const Rows alone = runner({}, 0).logits(prompt_, kLength);
  EXPECT_LT(typical_error(alone, Runner(model_, {.context = kLength}).logits(prompt_, kLength)), 0.2);
  // Two steps of five tokens and one of one.
  EXPECT_TRUE(same_bits(runner({.step_tokens = 5}, 1).logits(prompt_, kLength), alone));

  Runner batch = runner({.sequences = 3, .pool_tokens = 4 * kPageTokens});
  Rows rows;
  Request request = Runner::asking(prompt_, 2, rows);
  request.max_tokens = 1;
  request.boundaries = {8};
  batch.engine.submit({.prompt = random_tokens(3, 1), .max_tokens = 1});
  batch.engine.submit(request);
  batch.engine.run();
  EXPECT_TRUE(same_bits(rows, last_rows(alone, 2)));

  const TempFolder folder;
  batch.engine.save_cache(folder / "cache");
  Runner restored = runner({.sequences = 3, .pool_tokens = 4 * kPageTokens});
  restored.engine.load_cache(folder / "cache");
  EXPECT_TRUE(same_bits(restored.logits(prompt_, 3), last_rows(alone, 3)));
  EXPECT_EQ(restored.cached, 8);
}

TEST(GpuHostExperts, KeepTheBitsOfAnyBatch) {
  constexpr int kLength = 11;
  const Loaded model(make_tiny_model("lfm2moe", WeightType::kQ4_0));
  std::set<std::string> on_host;
  for (const Op& op : model.program().ops) {
    if (const auto* experts = std::get_if<Experts>(&op)) on_host.insert(experts->down.weights.name);
  }
  const Tokens prompt = random_tokens(kLength);
  const auto logits = [&](int step_tokens, int outputs) {
    const int64_t all_weights = emulated_gpu()->memory_need(model.program(), {}).weights;
    std::unique_ptr<GpuBackend> gpu = assisted_gpu({}, on_host);
    EXPECT_LT(gpu->memory_need(model.program(), {}).weights, all_weights);
    return Runner(model, {.context = kLength, .step_tokens = step_tokens, .step_outputs = kLength}, std::move(gpu))
        .logits(prompt, outputs);
  };
  const Rows whole = logits(kLength, kLength);
  EXPECT_LT(typical_error(whole, Runner(model, {.context = kLength}).logits(prompt, kLength)), 0.2);
  EXPECT_TRUE(same_bits(logits(5, 3), last_rows(whole, 3)));
}

Tokens reply(Runner& runner, const SamplingOptions& sampling, bool sees_logits) {
  Tokens tokens;
  Request request = {.prompt = {1, 2}, .max_tokens = 3, .sampling = sampling};
  if (sees_logits) request.on_logits = [](int, std::span<const float>) {};
  request.on_token = [&](Token token) { return tokens.push_back(token), true; };
  runner.run(request);
  return tokens;
}

TEST(GpuSampling, ChoosesWhatTheHostWould) {
  const Loaded model("llama");
  Runner runner(model, {.context = 8}, emulated_gpu());
  const Token greedy = reply(runner, {.temperature = 0}, true)[0];
  for (const SamplingOptions& sampling : {SamplingOptions{.logit_bias = {{greedy, -100}}, .temperature = 0},
                                          SamplingOptions{.temperature = 2, .seed = 1}}) {
    EXPECT_EQ(reply(runner, sampling, false), reply(runner, sampling, true));
  }
}

TEST(GpuSampling, ReturnsWholeRowsOnlyWhereAsked) {
  const Loaded model("llama");
  const Runner runner(model, {.context = 8, .sequences = 3}, emulated_gpu());
  const std::array<int32_t, 1> pages = {0};
  Step step = {.tokens = {1, 2, 3}, .spans = {{.tokens = 3, .outputs = 3, .pages = pages}}};
  const std::span<const float> middle = runner.backend->run(step).row(1);
  const Rows expected(middle.begin(), middle.end());
  step.tokens[1] = 4;
  runner.backend->run(step);  // overwrites the host's copy of that row

  step.tokens[1] = 2;
  step.top_k = 5;
  step.whole_rows = {1};
  const Logits logits = runner.backend->run(step);
  EXPECT_TRUE(logits.has_candidates(0));
  EXPECT_TRUE(logits.has_candidates(2));
  ASSERT_FALSE(logits.has_candidates(1));
  EXPECT_TRUE(std::ranges::equal(logits.row(1), expected));
}

TEST(GpuSampling, AMaskedRequestSharesStepsWithAPlainOne) {
  const Loaded model("llama");
  Runner runner(model, {.context = 8, .sequences = 2}, emulated_gpu());
  const Tokens alone = reply(runner, {.temperature = 0}, false);
  const auto lowest = [](std::span<const float> row) { return Token(std::ranges::min_element(row) - row.begin()); };
  const auto masked_alone = std::make_shared<ForcingMask>(lowest);
  runner.run({.prompt = {3, 4}, .max_tokens = 3, .mask = masked_alone});

  const auto masked = std::make_shared<ForcingMask>(lowest);
  runner.engine.submit({.prompt = {3, 4}, .max_tokens = 3, .mask = masked});
  EXPECT_EQ(reply(runner, {.temperature = 0}, false), alone);
  EXPECT_EQ(masked->accepted, masked_alone->accepted);
}

TEST(GpuSampling, NoticesBrokenWeights) {
  TinyModel tiny = make_tiny_model("llama", WeightType::kF32);
  std::ranges::fill(tiny.tensors.at("output_norm.weight").values, 3e38F);
  const Loaded model(tiny);
  Runner runner(model, {.context = 8}, emulated_gpu());
  EXPECT_THAT(error_of([&] { reply(runner, {}, false); }), HasSubstr("NaN or infinite"));
}

TEST(GpuMemory, IsAllTakenAtLoad) {
  const Loaded model("qwen35");
  Runner runner(model, {.context = 3 * kPageTokens, .cache_bytes = 1 << 20}, emulated_gpu());
  const int64_t free = runner.backend->free_memory();
  runner.logits(random_tokens(kPageTokens + 1), 1);
  EXPECT_EQ(runner.backend->free_memory(), free);
}

TEST(GpuMemory, IsTakenInPiecesWhereAllocationsAreLimited) {
  const Loaded model("llama");
  const EngineOptions options = {.context = 16 * kPageTokens, .step_tokens = 4};
  const Tokens prompt = random_tokens(3);
  const MemoryNeed need = emulated_gpu()->memory_need(model.program(), {});
  const int slab = need.weights / 3;
  ASSERT_GT(16 * need.page, slab);
  Runner limited(model, options, emulated_gpu({.slab = slab}));
  EXPECT_TRUE(same_bits(limited.logits(prompt, 1), Runner(model, options, emulated_gpu()).logits(prompt, 1)));
  std::vector<uint8_t> page(need.page);
  for (uint8_t id = 0; id < 16; ++id) limited.backend->restore(Pool::kPages, id, std::vector<uint8_t>(need.page, id));
  for (uint8_t id = 0; id < 16; ++id) {
    limited.backend->save(Pool::kPages, id, page);
    EXPECT_EQ(std::ranges::count(page, id), need.page);
  }
  EXPECT_THAT(error_of([&] { Runner(model, options, emulated_gpu({.slab = 4096})); }), HasSubstr("can allocate only"));
}

TEST(GpuMemory, StateOnTheCpuNeedsNoRoomOnTheDevice) {
  const Loaded model("llama");
  const EngineOptions engine = {.context = 1 << 17, .key_type = WeightType::kQ4_0, .value_type = WeightType::kQ4_0};
  const std::unique_ptr<GpuBackend> gpu = assisted_gpu({.memory = 266 << 20});
  EXPECT_THAT(error_of([&] { plan_capacity(model.program(), *gpu, engine); }), HasSubstr("not enough memory"));
  gpu->expect(model.program(), {.step_tokens = engine.step_tokens, .key_type = engine.key_type});
  EXPECT_EQ(plan_capacity(model.program(), *gpu, engine).context, engine.context);
  EXPECT_THAT(gpu->description(), HasSubstr("with keys or values in Q4_0 on the CPU"));
}

TEST(GpuFaults, FailThisStepAndAllLaterOnes) {
  const Loaded model("llama");
  Runner runner(model, {.context = 8}, emulated_gpu({.fault = 2}));
  for (int attempt = 0; attempt < 2; ++attempt) {
    runner.engine.submit({.prompt = {1, 2}, .max_tokens = 3});
    EXPECT_THAT(error_of([&] { runner.engine.run(); }), HasSubstr("has failed: an illegal memory access"));
  }
}

}  // namespace
}  // namespace quern::test
