#include <cmath>
#include <limits>
#include <numbers>

#include "engine/harness.h"

namespace quern::test {
namespace {

std::string load_error(const TinyModel& model, const KeyOverrides& overrides = {}) {
  return error_of([&] { const Loaded loaded(model, overrides); });
}

Rows logits_of(const TinyModel& model) { return Runner(Loaded(model), {.context = 12}).logits(random_tokens(12), 12); }

class EveryFamily : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Loading, EveryFamily, ::testing::ValuesIn(tiny_model_names()),
                         [](const auto& test) { return test.param; });

TEST_P(EveryFamily, EndsWithTheHeadAlone) {
  const Loaded model(GetParam());
  const Program& program = model.program();
  const auto& head = std::get<Linear>(program.ops.back());
  EXPECT_EQ(head.in.buffer, program.embedding.buffer);
  EXPECT_FALSE(head.norm);
  ASSERT_EQ(head.projections.size(), 1U);
  EXPECT_EQ(head.projections[0].out.buffer, program.logits.buffer);
  EXPECT_EQ(program.vocabulary(), kTinyVocabulary);
}

TEST_P(EveryFamily, NamesEachMisshapenTensor) {
  TinyModel model = make_tiny_model(GetParam(), WeightType::kF32);
  for (auto& [name, weights] : model.tensors) {
    const TinyModel::Weights good = weights;
    weights.shape[0] *= 2;
    weights.values.resize(2 * good.values.size(), 1);
    EXPECT_THAT(load_error(model), HasSubstr("tensor " + name + " has the shape"));
    weights = good;
  }
}

TEST_P(EveryFamily, NamesEachMissingTensor) {
  const auto is_optional = [](const std::string& name) {
    const bool of_norm = name.find("norm") != std::string::npos || name.ends_with("ssm_dt.bias");
    return (name.ends_with(".bias") && !of_norm) || name.ends_with("up.scale") || name.ends_with("exps.scale") ||
           name.ends_with("layer_output_scale.weight") || name == "output.weight" || name == "rope_freqs.weight" ||
           (GetParam() == "gemma4" && name == "blk.1.attn_v.weight");
  };
  TinyModel model = make_tiny_model(GetParam(), WeightType::kF32);
  for (const auto& [name, weights] : std::map(model.tensors)) {
    if (is_optional(name)) continue;
    model.tensors.erase(name);
    // Without a fused tensor, the loader asks for the first of those that it stands for.
    std::string named = name;
    if (GetParam() == "gpt2" && name.ends_with("attn_qkv.weight")) named = name.substr(0, 6) + "attn_q.weight";
    if (name.ends_with("ffn_gate_up_exps.weight")) named = name.substr(0, 6) + "ffn_gate_exps.weight";
    EXPECT_THAT(load_error(model), HasSubstr("lacks the tensor " + named));
    model.tensors[name] = weights;
  }
}

// Whatever a size is changed to, the file must be refused or run to finite logits.
TEST_P(EveryFamily, SurvivesAnySize) {
  TinyModel model = make_tiny_model(GetParam(), WeightType::kF32);
  int refused = 0;
  for (const auto& [key, good] : gguf::Metadata::Entries(model.metadata.entries())) {
    if (!std::holds_alternative<uint32_t>(good)) continue;
    for (const int64_t size : {int64_t{-1}, int64_t{0}, int64_t{1}, int64_t{4096}, int64_t{1} << 40}) {
      model.metadata.set(key, size);
      const std::string error = error_of([&] {
        const Loaded loaded(model);
        Runner(loaded, {.context = 2}).logits({1, 2}, 1);
      });
      if (error == "(no error)") continue;
      EXPECT_THAT(error, ::testing::AnyOf(HasSubstr("key "), HasSubstr("tensor "))) << key << " = " << size;
      ++refused;
    }
    model.metadata.set(key, good);
  }
  EXPECT_GT(refused, 20);
}

TEST(Loading, NamesAnUnknownFamily) {
  TinyModel model = make_tiny_model("llama");
  model.metadata.set("general.architecture", std::string("mamba"));
  EXPECT_THAT(load_error(model), AllOf(HasSubstr("\"mamba\" is not supported"), HasSubstr("llama")));
  model.metadata.erase("general.architecture");
  EXPECT_THAT(load_error(model), HasSubstr("general.architecture"));
}

TEST(Loading, NamesAnUnsupportedType) {
  TinyModel model = make_tiny_model("llama");
  model.tensors["blk.1.ffn_up.weight"].type = static_cast<WeightType>(24);
  EXPECT_THAT(load_error(model), AllOf(HasSubstr("blk.1.ffn_up.weight"), HasSubstr("I8")));
}

TEST(Loading, NamesABadKey) {
  const float nan = std::numeric_limits<float>::quiet_NaN();
  const std::vector<std::pair<std::string, gguf::Value>> cases = {
      {"attention.head_count", uint32_t{0}},
      {"attention.head_count_kv", uint32_t{3}},
      {"attention.head_count_kv", std::vector<int32_t>{2}},
      {"attention.layer_norm_rms_epsilon", nan},
      {"attention.layer_norm_rms_epsilon", -1.0F},
      {"block_count", uint32_t{1}},
      {"embedding_length", std::string("64")},
      {"rope.dimension_count", uint32_t{7}},
      {"rope.dimension_count", uint32_t{34}},
      {"rope.freq_base", 0.0F},
      {"rope.scaling.factor", -2.0F},
      {"rope.scaling.type", std::string("longrope")},
  };
  for (const auto& [key, value] : cases) {
    TinyModel model = make_tiny_model("llama");
    model.set(key, value);
    EXPECT_THAT(load_error(model), HasSubstr("key llama." + key + " "));
  }
}

TEST(Loading, NamesAMissingKeyThatHasNoSafeDefault) {
  for (const std::string key : {"context_length", "attention.head_count", "attention.layer_norm_rms_epsilon"}) {
    TinyModel model = make_tiny_model("llama");
    model.erase(key);
    EXPECT_THAT(load_error(model), HasSubstr("lacks the key llama." + key));
  }
}

TEST(Loading, RefusesATokenListOfAnotherLength) {
  TinyModel model = make_tiny_model("llama");
  model.metadata.set("tokenizer.ggml.tokens", std::vector<std::string>(50, "t"));
  EXPECT_THAT(load_error(model), AllOf(HasSubstr("token_embd.weight has 101 rows"), HasSubstr("50 tokens")));
}

TEST(Loading, TiesTheHeadToTheEmbeddings) {
  TinyModel model = make_tiny_model("qwen3");
  model.tensors["output.weight"] = model.tensors["token_embd.weight"];
  const Rows untied = logits_of(model);
  model.tensors.erase("output.weight");
  EXPECT_TRUE(same_bits(logits_of(model), untied));
}

TEST(Loading, TakesFusedQueriesKeysAndValues) {
  TinyModel model = make_tiny_model("qwen2");
  const Rows apart = logits_of(model);
  for (const std::string suffix : {".weight", ".bias"}) {
    TinyModel::Weights fused = model.tensors.extract("blk.0.attn_q" + suffix).mapped();
    for (const std::string name : {"blk.0.attn_k", "blk.0.attn_v"}) {
      const TinyModel::Weights part = model.tensors.extract(name + suffix).mapped();
      fused.values.insert(fused.values.end(), part.values.begin(), part.values.end());
    }
    fused.shape[suffix == ".weight" ? 1 : 0] *= 2;
    model.tensors["blk.0.attn_qkv" + suffix] = fused;
  }
  EXPECT_TRUE(same_bits(logits_of(model), apart));
}

TEST(Loading, MultipliesAProductByItsScale) {
  TinyModel model = make_tiny_model("llama", WeightType::kF32);
  const Rows plain = logits_of(model);
  for (float& weight : model.tensors["blk.0.ffn_gate.weight"].values) weight /= 4;
  model.tensors["blk.0.ffn_gate.scale"] = {WeightType::kF32, {1, 1, 1, 1}, {4}};
  EXPECT_TRUE(same_bits(logits_of(model), plain));
}

TEST(Loading, OverridesReplaceTheFilesRopeKeys) {
  const TinyModel model = make_tiny_model("qwen2");
  EXPECT_NEAR(Loaded(model).program().ropes.at(0).magnitude, 1 + 0.1 * std::log(4), 1e-12);

  KeyOverrides overrides;
  overrides.set("rope.scaling.type", std::string("linear"));
  overrides.set("rope.scaling.factor", 2.0F);
  overrides.set("rope.freq_base", 256.0F);
  const Rope rope = Loaded(model, overrides).program().ropes.at(0);
  EXPECT_EQ(rope.magnitude, 1);
  EXPECT_NEAR(rope.turns_per_position.at(8) * 2 * std::numbers::pi, 1.0 / 16 / 2, 1e-12);

  overrides.set("rope.freq_base", -1.0F);
  EXPECT_THAT(load_error(model, overrides), HasSubstr("key rope.freq_base is -1"));
}

TEST(Loading, TakesOllamasQwen35) {
  TinyModel model = make_tiny_model("qwen35");
  const Rows usual = logits_of(model);
  model.set("rope.dimension_sections", std::vector<int32_t>{2, 1, 1});
  model.set("attention.head_count_kv", std::vector<int32_t>{0, 2, 0});
  for (const std::string name : {"blk.0.ssm_dt", "blk.2.ssm_dt"}) {
    model.tensors[name] = model.tensors.extract(name + ".bias").mapped();
  }
  model.tensors["v.blk.0.attn_q.weight"] = model.tensors["mtp.fc.weight"] = model.tensors["blk.0.ssm_out.weight"];
  EXPECT_TRUE(same_bits(logits_of(model), usual));
  model.erase("full_attention_interval");
  EXPECT_TRUE(same_bits(logits_of(model), usual));
}

TEST(Loading, TakesOllamasGemma3) {
  TinyModel model = make_tiny_model("gemma3");
  const Rows usual = logits_of(model);
  model.erase("attention.layer_norm_rms_epsilon");
  for (const char* key : {"rope.freq_base", "rope.scaling.type", "rope.scaling.factor"}) model.erase(key);
  model.set("context_length", uint32_t{131072});
  model.metadata.set("tokenizer.ggml.tokens", std::vector<std::string>(kTinyVocabulary + 1, "t"));
  EXPECT_TRUE(same_bits(logits_of(model), usual));
}

TEST(Loading, LeavesOutDraftBlocks) {
  TinyModel model = make_tiny_model("qwen35");
  const Rows usual = logits_of(model);
  model.set("block_count", uint32_t{4});
  model.set("nextn_predict_layers", uint32_t{1});
  model.tensors["blk.3.attn_norm.weight"] = model.tensors["blk.0.attn_norm.weight"];
  EXPECT_TRUE(same_bits(logits_of(model), usual));
}

TEST(Loading, Gemma4PromptsStopAtTheLastCache) {
  const Loaded model("gemma4");
  const Program& program = model.program();
  std::map<std::string, int64_t> rows_used;
  for (size_t op = 0; op < first_stateless_op(program); ++op) {
    for (const Tensor& matrix : matrices_of(program.ops[op])) rows_used[matrix.name] += matrix.rows();
  }
  // Of four layers, the first two own caches: all of layer 0 runs, and just the start of layer 1.
  EXPECT_EQ(program.caches.size(), 2U);
  EXPECT_EQ(rows_used.at("per_layer_model_proj.weight"), 32);
  std::erase_if(rows_used, [](const auto& entry) { return entry.first.starts_with("blk.0."); });
  EXPECT_THAT(rows_used,
              ElementsAre(::testing::Key("blk.1.attn_k.weight"), ::testing::Key("blk.1.attn_q.weight"),
                          ::testing::Key("blk.1.attn_v.weight"), ::testing::Key("per_layer_model_proj.weight")));
}

}  // namespace
}  // namespace quern::test
