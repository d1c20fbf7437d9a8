// How much work the CPU back end does for a step, by its own count.
#include "backends/cpu/cpu_backend.h"
#include "engine/harness.h"

namespace quern::test {
namespace {

// What the Linear ops cost in one step over these prompts.
OpCost linear_cost(const Loaded& model, const std::vector<Tokens>& prompts) {
  Runner runner(model, {.context = 64, .sequences = static_cast<int>(prompts.size()), .pool_tokens = 64 * 64},
                make_cpu_backend({.thread_config = {1}}));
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

// A token's embedding is its own router, and sends it to the expert of the same number.
TEST(CpuWork, GivesEachExpertOnePassOverExactlyItsTokens) {
  constexpr int kWidth = 64;
  const std::vector<int> counts = {0, 1, 15, 16, 17, 32, 33, 47, 48, 49};
  const int experts = std::ssize(counts);
  std::mt19937 random(1);
  std::vector<float> table(experts * kWidth);
  std::vector<float> weights(3 * experts * kWidth * kWidth);
  for (float& value : table) value = static_cast<float>(random() % 100) / 100;
  for (float& value : weights) value = static_cast<float>(random() % 200) / 1000 - 0.1F;
  for (int token = 0; token < experts; ++token) table[token * kWidth + token] = 2;
  const auto tensor = [](const float* data, Shape shape) {
    return Tensor{"", WeightType::kF32, shape, reinterpret_cast<const uint8_t*>(data)};
  };
  const auto side = [&](int index) {
    return ExpertMatrices{tensor(&weights[index * experts * kWidth * kWidth], {kWidth, kWidth, experts, 1})};
  };

  Program program;
  const Value x = program.add_value(kWidth);
  program.embedding = program.add_value(kWidth);
  program.logits = program.add_value(experts);
  program.ops = {
      Embed{.table = tensor(table.data(), {kWidth, experts, 1, 1}), .out = x},
      Experts{.in = x,
              .router = x.slice(0, experts),
              .routing = {.chosen = 1},
              .gate = side(0),
              .up = side(1),
              .down = side(2),
              .out = program.embedding},
      Linear{.in = program.embedding,
             .projections = {{.product = {tensor(table.data(), {kWidth, experts, 1, 1})}, .out = program.logits}}}};
  Tokens tokens;
  for (int expert = 0; expert < experts; ++expert) tokens.insert(tokens.end(), counts[expert], expert);
  std::ranges::shuffle(tokens, random);
  const int total = std::ssize(tokens);

  const auto backend = make_cpu_backend({.thread_config = {2}});
  backend->load(program, {.step_tokens = total, .step_outputs = total, .context = total});
  const auto run = [&](const Tokens& some) {
    const int count = std::ssize(some);
    const Logits logits = backend->run({.tokens = some, .spans = {{.tokens = count, .outputs = count}}});
    std::vector<Rows> rows(count);
    for (int i = 0; i < count; ++i) rows[i].assign(logits.row(i).begin(), logits.row(i).end());
    return rows;
  };
  const std::vector<Rows> together = run(tokens);
  const OpCost cost = backend->take_profile()[1];
  EXPECT_EQ(cost.bytes, (experts - 1) * 3 * kWidth * kWidth * 4);
  EXPECT_EQ(cost.multiply_adds, total * 3 * kWidth * kWidth);
  for (int i = 0; i < total; ++i) ASSERT_TRUE(same_bits(run({tokens[i]})[0], together[i])) << i;
}

}  // namespace
}  // namespace quern::test
