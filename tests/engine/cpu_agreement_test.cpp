// The CPU back end on whole models: close to the reference, and the same bits however the work is arranged.
#include <algorithm>
#include <cmath>

#include "backends/cpu/cpu_backend.h"
#include "base/os/machine.h"
#include "engine/harness.h"

namespace quern::test {
namespace {

// Longer than a window and two pages together, and ends within a page.
constexpr int kLength = 150;
constexpr int kHalf = 75;

// The largest difference in each row, from least to most.
std::vector<float> row_errors(const Rows& a, const Rows& b) {
  std::vector<float> errors(a.size() / kTinyVocabulary);
  for (size_t i = 0; i < a.size(); ++i) {
    errors[i / kTinyVocabulary] = std::max(errors[i / kTinyVocabulary], std::abs(a[i] - b.at(i)));
  }
  std::ranges::sort(errors);
  return errors;
}

std::vector<float> errors_against_reference(const Loaded& model, WeightType cache, int length) {
  const EngineOptions options = {.context = length, .step_outputs = length, .key_type = cache, .value_type = cache};
  const Tokens prompt = random_tokens(length);
  return row_errors(Runner(model, options, make_cpu_backend({.thread_config = {1}})).logits(prompt, length),
                    Runner(model, options).logits(prompt, length));
}

class CpuAndReference : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Families, CpuAndReference, ::testing::ValuesIn(tiny_model_names()),
                         [](const auto& test) { return test.param; });

// The logits have a standard deviation near 1. What difference there is comes from keys that round the other way.
TEST_P(CpuAndReference, AgreeOnFloatWeights) {
  EXPECT_LT(errors_against_reference(Loaded(GetParam()), WeightType::kF16, kLength).back(), 2e-3);
}

// Coarser rounding can tip the choice of an expert, so these two look at the typical row.
TEST_P(CpuAndReference, AgreeWithAnEightBitCache) {
  EXPECT_LT(errors_against_reference(Loaded(GetParam()), WeightType::kQ8_0, kHalf)[kHalf * 3 / 4], 0.05);
}

TEST_P(CpuAndReference, AgreeOnQuantisedWeights) {
  const Loaded model(make_tiny_model(GetParam(), WeightType::kQ4_0));
  EXPECT_LT(errors_against_reference(model, WeightType::kF16, kHalf)[kHalf / 2], 0.15);
}

struct Setting {
  std::string model;
  WeightType matrices;
  WeightType cache;
};

void PrintTo(const Setting& setting, std::ostream* out) {
  *out << setting.model << "_" << type_info(setting.matrices).name << "_cache_" << type_info(setting.cache).name;
}

std::vector<Setting> settings() {
  std::vector<Setting> all;
  for (const std::string& name : tiny_model_names()) {
    all.push_back({name, WeightType::kF16, WeightType::kF16});
    all.push_back({name, WeightType::kQ4_0, WeightType::kQ8_0});
  }
  return all;
}

class SameBits : public ::testing::TestWithParam<Setting> {
 protected:
  Runner runner(EngineOptions options = {}, const CpuOptions& cpu = {.thread_config = {1}}) const {
    options.context = 2 * kLength;
    options.step_outputs = kLength;
    options.key_type = options.value_type = GetParam().cache;
    return Runner(model_, options, make_cpu_backend(cpu));
  }

  const Loaded model_{make_tiny_model(GetParam().model, GetParam().matrices)};
  const Tokens prompt_ = random_tokens(kLength);
  const Rows alone_ = runner().logits(prompt_, kLength);
};
INSTANTIATE_TEST_SUITE_P(Families, SameBits, ::testing::ValuesIn(settings()), ::testing::PrintToStringParamName());

TEST_P(SameBits, OnAnyThreads) {
  for (const int threads : {2, 5}) {
    EXPECT_TRUE(same_bits(runner({}, {.thread_config = {threads}}).logits(prompt_, kLength), alone_)) << threads;
  }
  const ThreadConfig three_nodes = {.threads = 3, .nodes = std::vector(3, numa_nodes(allowed_cpus()).at(0))};
  EXPECT_TRUE(same_bits(runner({}, {.thread_config = three_nodes}).logits(prompt_, kLength), alone_));
}

TEST_P(SameBits, OnAnyInstructionSet) {
  for (const std::string& isa : isa_names()) {
    if (chosen_isa(isa) != isa) continue;
    EXPECT_TRUE(same_bits(runner({}, {.thread_config = {1}, .isa = isa}).logits(prompt_, kLength), alone_)) << isa;
  }
}

TEST_P(SameBits, InAnyChunks) {
  for (const int chunk : {1, 7, 512}) {
    EXPECT_TRUE(same_bits(runner({.step_tokens = chunk}).logits(prompt_, kLength), alone_)) << chunk;
    EXPECT_TRUE(same_bits(runner({.step_tokens = chunk}).logits(prompt_, 3), last_rows(alone_, 3))) << chunk;
  }
}

// Each sequence computes a prompt of its own length and then decodes, so that steps hold every mixture of the two.
TEST_P(SameBits, Among63Others) {
  Runner batch = runner({.sequences = 64, .step_tokens = 200, .pool_tokens = 64 * kLength}, {.thread_config = {2}});
  Rows rows;
  size_t next = kLength - 20;
  for (int i = 0; i < 64; ++i) {
    if (i != 17) {
      batch.engine.submit({.prompt = random_tokens(1 + i * 7 % 23, i + 1), .max_tokens = 1 + i % 19});
      continue;
    }
    Request request = Runner::asking(first(prompt_, kLength - 20), kHalf - 20, rows);
    request.max_tokens = 21;
    request.mask = std::make_shared<ForcingMask>([&](auto) { return prompt_[next++ % kLength]; });
    batch.engine.submit(std::move(request));
  }
  batch.engine.run();
  EXPECT_TRUE(same_bits(rows, last_rows(alone_, kHalf)));
}

TEST_P(SameBits, WithHalfThePromptCached) {
  Runner warm = runner();
  warm.prefill(first(prompt_, kHalf));
  EXPECT_TRUE(same_bits(warm.logits(prompt_, kHalf), last_rows(alone_, kHalf)));
  EXPECT_EQ(warm.cached, kHalf);
}

TEST_P(SameBits, AfterAFork) {
  Runner forked = runner({.sequences = 3});
  forked.prefill(first(prompt_, kHalf));
  std::array<Rows, 3> rows;
  int cached = 0;
  for (int i = 0; i < 3; ++i) {
    const Tokens prompt = i == 1 ? joined(first(prompt_, kHalf), random_tokens(kHalf, 1)) : prompt_;
    Request request = Runner::asking(prompt, kHalf, rows[i]);
    request.on_finish = [&](const Outcome& outcome) { cached += outcome.cached_tokens; };
    forked.engine.submit(std::move(request));
  }
  forked.engine.run();
  EXPECT_EQ(cached, 3 * kHalf);
  EXPECT_TRUE(same_bits(rows[0], last_rows(alone_, kHalf)));
  EXPECT_TRUE(same_bits(rows[2], last_rows(alone_, kHalf)));
}

TEST_P(SameBits, WithWeightsLeftInTheFile) {
  Runner mapped = runner({.repack = false}, {.thread_config = {2}});
  EXPECT_EQ(mapped.backend->memory_need(model_.program(), mapped.engine.capacity()).weights, 0);
  EXPECT_TRUE(same_bits(mapped.logits(prompt_, 3), last_rows(alone_, 3)));
}

TEST_P(SameBits, FromSnapshotsTakenWithinAStep) {
  Runner warm = runner({.cache_bytes = 64 << 20}, {.thread_config = {2}});
  const std::vector<int> boundaries = {1, 33, kLength - 20};
  warm.run({.prompt = prompt_, .max_tokens = 1, .boundaries = boundaries});
  for (const int boundary : boundaries) {
    EXPECT_TRUE(same_bits(warm.logits(prompt_, kLength - boundary), last_rows(alone_, kLength - boundary)));
    EXPECT_EQ(warm.cached, boundary);
  }
}

TEST_P(SameBits, AfterASaveAndRestore) {
  constexpr int kSaved = kLength - 20;
  Runner saver = runner({}, {.thread_config = {3}, .isa = "portable"});
  saver.prefill(first(prompt_, kSaved));
  Runner restorer = runner({.sequences = 2});
  restorer.prefill(random_tokens(70, 1));
  const TempFolder folder;
  saver.engine.save_cache(folder / "cache");
  restorer.engine.load_cache(folder / "cache");
  EXPECT_TRUE(same_bits(restorer.logits(prompt_, 20), last_rows(alone_, 20)));
  EXPECT_EQ(restorer.cached, kSaved);
}

}  // namespace
}  // namespace quern::test
