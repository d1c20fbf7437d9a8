// Quick checks of every family, and of what only some have. tests/e2e compares their logits with other engines'.
#include <cmath>
#include <set>

#include "backends/cpu/cpu_backend.h"
#include "engine/harness.h"
#include "support/tiny_encoders.h"

namespace quern::test {
namespace {

constexpr int kLength = kTinyWindow + 4;

Rows logits_of(const Loaded& model, int length = kLength, int threads = 1, int step = kLength) {
  const EngineOptions options = {.context = length, .step_tokens = step, .step_outputs = step};
  return Runner(model, options, make_cpu_backend({.thread_config = {threads}})).logits(random_tokens(length), length);
}

std::string load_error(const TinyModel& model) {
  return error_of([&] { const Loaded loaded(model); });
}

template <class SomeOp>
std::vector<SomeOp> ops_of(const Loaded& model) {
  std::vector<SomeOp> found;
  for (const Op& op : model.program().ops) {
    if (const auto* some = std::get_if<SomeOp>(&op)) found.push_back(*some);
  }
  return found;
}

class AnyFamily : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Quickly, AnyFamily, ::testing::ValuesIn(all_tiny_model_names()),
                         [](const auto& test) { return test.param; });

TEST_P(AnyFamily, AgreesWithTheReferenceAndKeepsItsBits) {
  constexpr int kFew = 4;
  const Loaded model(make_tiny_model(GetParam(), WeightType::kF32));
  const Rows whole = logits_of(model);
  EXPECT_TRUE(same_bits(logits_of(model, kLength, 2, 7), whole));
  const Rows expected = Runner(model, {.context = kFew}).logits(random_tokens(kFew), kFew);
  EXPECT_THAT(std::span(whole).first(expected.size()), ::testing::Pointwise(::testing::FloatNear(5e-3F), expected));
}

TEST(Families, EachHasATinyModel) {
  std::set<std::string> made(kEncoderFamilies.begin(), kEncoderFamilies.end());
  for (const std::string& name : all_tiny_model_names()) made.insert(make_tiny_model(name).family);
  EXPECT_THAT(family_names(), ::testing::UnorderedElementsAreArray(made));
}

TEST(Families, LongRopeGoesByTheContextInUse) {
  const TinyModel model = make_tiny_model("phi3");
  const auto divisor = [&](std::optional<int> context) {
    KeyOverrides overrides;
    if (context) overrides.set(std::string(kContextInUse), *context);
    return 1 / (2 * std::acos(-1.0) * Loaded(model, overrides).program().ropes.at(0).turns_per_position.at(0));
  };
  EXPECT_NEAR(divisor(32), model.tensors.at("rope_factors_short.weight").values[0], 1e-6);
  EXPECT_NEAR(divisor(33), model.tensors.at("rope_factors_long.weight").values[0], 1e-6);
  EXPECT_EQ(divisor({}), divisor(33));
}

TEST(Families, KnowWhatConvertersLeaveOut) {
  TinyModel starcoder = make_tiny_model("starcoder2");
  starcoder.set("context_length", uint32_t{16384});
  EXPECT_EQ(Loaded(starcoder).program().window, 4096);

  TinyModel mistral = make_tiny_model("mistral4");
  for (const char* key : {"attention.temperature_scale", "attention.temperature_length"}) mistral.erase(key);
  const PositionScale growth = ops_of<Attention>(Loaded(mistral)).at(0).position_scale.value();
  EXPECT_EQ(growth.growth, 0.1F);
  EXPECT_EQ(growth.period, 32);

  TinyModel oss = make_tiny_model("gpt_oss");
  oss.set("rope.scaling.yarn_truncate", false);
  const Rope stated = Loaded(oss).program().ropes.at(0);
  oss.erase("rope.scaling.yarn_truncate");
  EXPECT_EQ(Loaded(oss).program().ropes.at(0), stated);

  TinyModel deepseek = make_tiny_model("deepseek4");
  deepseek.set("nextn_predict_layers", uint32_t{1});
  EXPECT_EQ(Loaded(deepseek).program().layer_starts.size(), 3);
}

TEST(Families, Llama4AttendsWithinChunks) {
  TinyModel model = make_tiny_model("llama4");
  const Rows whole = logits_of(Loaded(model));
  model.set("attention.sliding_window", uint32_t{kTinyWindow});
  const Loaded chunked(model);
  const Rows rows = logits_of(chunked);
  EXPECT_EQ(std::ranges::mismatch(whole, rows).in1 - whole.begin(), kTinyWindow * kTinyVocabulary);
  EXPECT_TRUE(ops_of<Attention>(chunked).at(0).mask.chunked);
}

TEST(Families, NameAKeyThatDoesNotFit) {
  const std::vector<std::tuple<std::string, std::string, gguf::Value>> cases = {
      {"deepseek2", "expert_group_count", uint32_t{3}},
      {"mamba2", "ssm.time_step_rank", uint32_t{3}},
      {"mamba2", "ssm.group_count", uint32_t{3}},
      {"granite", "residual_scale", -1.0F},
      {"gemma2", "attn_logit_softcapping", -1.0F},
      {"olmoe", "attention.clamp_kqv", 8.0F},
      {"hunyuan_dense", "rope.scaling.alpha", 1000.0F},
      {"lfm3", "attention.sliding_window_pattern", uint32_t{2}},
      {"glm_dsa", "attention.indexer.types", std::vector<bool>{false, true, true}},
      {"glm5_next", "attention.indexer.top_k", uint32_t{25}},
      {"glm5_next", "swiglu_clamp_exp", std::vector<float>{1}},
      {"deepseek4", "attention.compress_ratios", std::vector<int32_t>{0, 2, 128}},
      {"deepseek4", "attention.output_group_count", uint32_t{3}},
      {"deepseek4", "expert_gating_func", uint32_t{3}},
      {"qwen4exp", "ple.layers", std::vector<int32_t>{0, 2}},
      {"qwen4exp", "ple.layer_multipliers", std::vector<uint64_t>{1, 2}},
      {"qwen4exp", "ple.head_offsets", std::vector<uint64_t>{0, 23, 52, 92}},
      {"qwen4exp", "ple.head_vocab_sizes", std::vector<uint64_t>{23, 0, 31, 37}},
      {"inkling2_loop", "loop.count", uint32_t{1}},
  };
  for (const auto& [name, key, value] : cases) {
    TinyModel model = make_tiny_model(name);
    model.set(key, value);
    EXPECT_THAT(load_error(model), HasSubstr(fmt::format("key {}.{} is", model.family, key)));
  }
  TinyModel model = make_tiny_model("deepseek2");
  model.set("expert_used_count", uint32_t{5});
  EXPECT_THAT(load_error(model), HasSubstr("those groups must hold 5 experts"));

  model = make_tiny_model("deepseek4");
  model.tensors.at("blk.0.ffn_gate_tid2eid.weight").values.back() = 5;
  EXPECT_THAT(load_error(model), HasSubstr("ffn_gate_tid2eid.weight holds 5; 0 to 4 are allowed"));
}

// Up to its budget an indexer leaves nothing out, and the very next token or block is one too many.
TEST(Families, SparseAttentionIsDenseUpToTheBudget) {
  for (const auto& [name, first_sparse] :
       {std::pair{"deepseek32", 24}, {"glm5_next", 27}, {"qwen4exp", 27}, {"deepseek4", 27}}) {
    TinyModel model = make_tiny_model(name);
    const Rows sparse = logits_of(Loaded(model));
    model.set("attention.indexer.top_k", uint32_t{kLength});
    const Rows dense = logits_of(Loaded(model));
    EXPECT_EQ((std::ranges::mismatch(sparse, dense).in1 - sparse.begin()) / kTinyVocabulary, first_sparse) << name;
  }
}

TEST(Families, LeaveOutTheRowsThatPadAVocabulary) {
  TinyModel model = make_tiny_model("inkling2");
  const Rows unpadded = logits_of(Loaded(model), 4);
  for (const char* name : {"token_embd.weight", "output.weight"}) {
    TinyModel::Weights& weights = model.tensors.at(name);
    weights.shape[1] = 128;
    weights.values.resize(weights.shape[0] * weights.shape[1], 1);
  }
  EXPECT_TRUE(same_bits(logits_of(Loaded(model), 4), unpadded));
}

TEST(Families, EachPassOfInklingsLoopHasItsOwnCaches) {
  TinyModel model = make_tiny_model("inkling2_loop");
  model.set("loop.count", uint32_t{1});
  model.set("loop.varying", true);
  EXPECT_EQ(Loaded(model).program().caches.size(), 4);
  model.set("loop.count", uint32_t{3});
  EXPECT_EQ(Loaded(model).program().caches.size(), 8);
}

TEST(Rotations, AreCheckedAtLoad) {
  using Names = std::vector<std::string>;
  const std::vector<std::tuple<std::string, gguf::Value, std::string>> cases = {
      {"version", uint32_t{3}, "version is 3"},
      {"block_size", uint32_t{24}, "a power of two"},
      {"block_size", uint32_t{128}, "has rows of 64"},
      {"transform", std::string("dct"), "transform is"},
      {"sign_mode", std::string("seeded"), "sign_mode is"},
      {"sign_widths", std::vector<int32_t>{32, 64, 96, 256}, "add up to"},
      {"sign_widths", std::vector<int32_t>{32, 160, 128}, "lacks the width 64"},
      {"sign_values", std::vector<int32_t>(320, 2), "1 or -1"},
      {"weight_names", Names{"blk.7.attn_q.weight"}, "lacks the tensor blk.7.attn_q.weight"},
      {"weight_names", Names{"blk.0.ssm_conv1d.weight"}, "tensor blk.0.ssm_conv1d.weight is rotated"},
      {"seed", uint32_t{7}, "key prism.hadamard.seed is 7"},
  };
  for (const auto& [key, value, complaint] : cases) {
    TinyModel model = make_tiny_model("qwen35moe_rotated");
    model.metadata.set("prism.hadamard." + key, value);
    EXPECT_THAT(load_error(model), HasSubstr(complaint));
  }
}

class MtpFamily : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Families, MtpFamily,
                         ::testing::Values("deepseek2_mtp", "glm4moe_mtp", "glm5_next_mtp", "glm_dsa_mtp",
                                           "nemotron_h_moe_mtp", "qwen3next_mtp"),
                         [](const auto& test) { return test.param; });

TEST_P(MtpFamily, DraftsAndChangesNoToken) {
  const auto reply = [](const Loaded& model, Outcome& outcome) {
    Tokens tokens;
    Request request = {.prompt = random_tokens(12), .max_tokens = kLength, .sampling = {.temperature = 0}};
    request.on_token = [&tokens](Token token) {
      tokens.push_back(token);
      return true;
    };
    const EngineOptions options = {.context = 64, .speculation = {.lookup = false, .max_draft = 3, .adaptive = false}};
    outcome = Runner(model, options, make_cpu_backend({.thread_config = {1}})).run(std::move(request));
    return tokens;
  };
  Outcome with;
  Outcome without;
  const TinyModel model = make_tiny_model(GetParam());
  EXPECT_EQ(reply(Loaded(model, {}, true), with), reply(Loaded(model), without));
  EXPECT_GT(with.drafted_tokens, kLength);
  EXPECT_EQ(without.drafted_tokens, 0);
}

}  // namespace
}  // namespace quern::test
