// How much work the CPU back end does for a step, by its own count.
#include "backends/cpu/cpu_backend.h"
#include "engine/harness.h"

namespace quern::test {
namespace {

// What the Linear ops cost in one step over these prompts.
OpCost linear_cost(const Loaded& model, const std::vector<Tokens>& prompts) {
  Runner runner(model, {.context = 64, .sequences = static_cast<int>(prompts.size())},
                make_cpu_backend({.threads = 1}));
  for (const Tokens& prompt : prompts) runner.engine.submit({.prompt = prompt, .max_tokens = 1});
  EXPECT_FALSE(runner.engine.step());
  const std::vector<OpCost> profile = runner.backend->take_profile();
  OpCost total;
  for (size_t op = 0; op < profile.size(); ++op) {
    if (!std::holds_alternative<Linear>(model.program().ops[op])) continue;
    total.bytes += profile[op].bytes;
    total.multiply_adds += profile[op].multiply_adds;
  }
  return total;
}

TEST(CpuWork, ReadsWeightsOnceHoweverManySequencesThereAre) {
  for (const std::string& name : tiny_model_names()) {
    for (const WeightType type : {WeightType::kF16, WeightType::kQ4_0}) {
      const Loaded model(make_tiny_model(name, type));
      const int64_t alone = linear_cost(model, {{1}}).bytes;
      EXPECT_GT(alone, 0) << name;
      EXPECT_EQ(linear_cost(model, std::vector<Tokens>(64, {1})).bytes, alone) << name;
    }
  }
}

// A little over one of the model's four layers comes before its last cache.
TEST(CpuWork, SparesGemma4sPromptsTheLayersWithoutState) {
  const Loaded model("gemma4");
  const int64_t one_token = linear_cost(model, {{1}}).multiply_adds;
  const int64_t fifty_more = linear_cost(model, {random_tokens(51)}).multiply_adds - one_token;
  EXPECT_GT(fifty_more, 50 * one_token / 4);
  EXPECT_LT(fifty_more, 50 * one_token / 2);
}

}  // namespace
}  // namespace quern::test
