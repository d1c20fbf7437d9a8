#include <cmath>
#include <limits>
#include <numbers>
#include <set>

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
    const bool needed =
        name.find("norm") != std::string::npos || name.ends_with("ssm_dt.bias") || name.ends_with("exps.bias");
    return (name.ends_with(".bias") && !needed) || name.ends_with("up.scale") || name.ends_with("exps.scale") ||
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
  EXPECT_THAT(load_error(model), AllOf(HasSubstr("\"mamba\" is not supported"), HasSubstr("docs/models.md")));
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

// Puts the parts one below the other in each layer that has them all, and returns the number of such layers.
int stack(TinyModel& model, const std::string& whole, const std::vector<std::string>& parts) {
  int layers = 0;
  for (int layer = 0; layer < 4; ++layer) {
    for (const std::string_view suffix : {"weight", "bias"}) {
      const auto name = [&](const std::string& part) { return fmt::format("blk.{}.{}.{}", layer, part, suffix); };
      if (!std::ranges::all_of(parts, [&](const auto& part) { return model.tensors.contains(name(part)); })) continue;
      TinyModel::Weights all = model.tensors.extract(name(parts[0])).mapped();
      const int rows = suffix == "weight" ? 1 : 0;
      for (const std::string& part : std::span(parts).subspan(1)) {
        const TinyModel::Weights next = model.tensors.extract(name(part)).mapped();
        all.values.insert(all.values.end(), next.values.begin(), next.values.end());
        all.shape[rows] += next.shape[rows];
      }
      model.tensors[name(whole)] = all;
      layers += rows;
    }
  }
  return layers;
}

TEST_P(EveryFamily, TakesStackedMatrices) {
  if (GetParam().ends_with("rotated")) return;  // its keys name the matrices
  if (GetParam() == "inkling2") return;         // its queries, keys and values may each have an input of their own
  TinyModel model = make_tiny_model(GetParam());
  const Rows apart = logits_of(model);
  const int layers = stack(model, "attn_qkv_gate", {"attn_qkv", "attn_gate"}) +
                     stack(model, "ssm_beta_alpha", {"ssm_beta", "ssm_alpha"}) +
                     stack(model, "attn_qkv", {"attn_q", "attn_k", "attn_v"});
  EXPECT_EQ(layers > 0, GetParam() != "gpt2" && !GetParam().starts_with("deepseek"));  // which have no other layout
  EXPECT_TRUE(same_bits(logits_of(model), apart));
}

TEST(Loading, SparesTheKeysAndValuesOfGemma4sSharingLayers) {
  TinyModel model = make_tiny_model("gemma4");
  const Rows usual = logits_of(model);
  for (const std::string name : {"attn_k.weight", "attn_v.weight", "attn_k_norm.weight"}) {
    model.tensors["blk.2." + name] = model.tensors["blk.0." + name];
  }
  EXPECT_TRUE(same_bits(logits_of(model), usual));
  EXPECT_EQ(stack(model, "attn_qkv", {"attn_q", "attn_k", "attn_v"}), 3);
  EXPECT_TRUE(same_bits(logits_of(model), usual));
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

TEST(Loading, AppliesTheAttentionFactorWithAnyScaling) {
  for (const std::string type : {"none", "linear"}) {
    TinyModel model = make_tiny_model("gemma3");
    model.set("rope.scaling.type", type);
    model.set("rope.scaling.attn_factor", 1.5F);
    const Loaded loaded(model);
    EXPECT_THAT(loaded.program().ropes,
                ElementsAre(::testing::Field(&Rope::magnitude, 1.5), ::testing::Field(&Rope::magnitude, 1.5)));
  }
}

TEST(Loading, ReadsEverySettingOfYarn) {
  const auto rope_with = [](const std::string& key, const gguf::Value& value) {
    TinyModel model = make_tiny_model("qwen2");
    model.set("rope.scaling." + key, value);
    return Loaded(model).program().ropes.at(0);
  };
  const double usual = 1 + 0.1 * std::log(4);
  EXPECT_NEAR(rope_with("yarn_attn_factor", 1.25F).magnitude, 1.25, 1e-12);
  EXPECT_NEAR(rope_with("yarn_attn_factor", 0.75F).magnitude, 0.75 * usual, 1e-12);
  EXPECT_NEAR(rope_with("yarn_log_multiplier", 1.0F).magnitude, 1, 1e-12);
  EXPECT_EQ(rope_with("beta_slow", 4.0F), rope_with("yarn_beta_slow", 4.0F));
  EXPECT_THAT(error_of([&] { rope_with("yarn_ext_factor", 0.5F); }), HasSubstr("yarn_ext_factor is 0.5"));

  // With 16 pairs, a base of 10,000 and 256 positions, the blend runs from pair 0.42 to pair 6.44.
  const auto share_kept = [&](bool truncate) {
    return rope_with("yarn_truncate", truncate).turns_per_position.at(4) * 2 * std::numbers::pi * 10;
  };
  EXPECT_NEAR(share_kept(true), 1 - 0.75 * 4 / 7, 1e-9);
  EXPECT_NEAR(share_kept(false), 1 - 0.75 * (4 - 0.42) / (6.44 - 0.42), 1e-3);
}

TEST(Loading, AppliesAWindowInALlamaFile) {
  TinyModel model = make_tiny_model("llama");
  const Rows whole = logits_of(model);
  model.set("attention.sliding_window", uint32_t{11});
  const Rows windowed = logits_of(model);
  EXPECT_TRUE(std::equal(whole.begin(), whole.end() - kTinyVocabulary, windowed.begin()));
  EXPECT_NE(last_rows(windowed, 1), last_rows(whole, 1));
  model.set("attention.sliding_window", uint32_t{kTinyContext});
  EXPECT_EQ(Loaded(model).program().window, 0);
}

TEST(Loading, KnowsTheFirstMistralsWindow) {
  constexpr int64_t kHidden = 14336;
  TinyModel model = make_tiny_model("llama", WeightType::kF32);
  model.set("context_length", uint32_t{32768});
  EXPECT_EQ(Loaded(model).program().window, 0);
  model.set("feed_forward_length", kHidden);
  for (auto& [name, weights] : model.tensors) {
    if (name.find(".ffn_") == std::string::npos || rank(weights.shape) == 1) continue;
    weights.shape[name.ends_with("down.weight") ? 0 : 1] = kHidden;
    weights.values.resize(weights.shape[0] * weights.shape[1]);
  }
  EXPECT_EQ(Loaded(model).program().window, 4096);
  model.set("rope.freq_base", 1e6F);
  EXPECT_EQ(Loaded(model).program().window, 0);
}

TEST_P(EveryFamily, AppliesAStatedScaleOfScores) {
  TinyModel model = make_tiny_model(GetParam());
  model.set("attention.scale", 0.375F);
  const Loaded loaded(model);
  std::set<float> scales;
  for (const Op& op : loaded.program().ops) {
    if (const auto* attention = std::get_if<Attention>(&op)) scales.insert(attention->scale);
  }
  EXPECT_THAT(scales, ElementsAre(0.375F));
}

TEST_P(EveryFamily, NamesAKeyThatNothingReads) {
  const std::vector<std::pair<std::string, gguf::Value>> cases = {
      {"attention.causal", false},
      {"attention.max_alibi_bias", 8.0F},
      {"attention.rope_pattern", std::vector<bool>{true, false, true, true}},
      {"attn_logit_softcapping", 50.0F},
      {"embedding_scale", 12.0F},
      {"hidden_activation", std::string("relu")},
      {"never_heard_of", uint32_t{3}},
      {"pooling_type", uint32_t{2}},
      {"pooling_type", uint32_t{4}},
      {"ssm.v_head_reordered", false},
  };
  const TinyModel plain = make_tiny_model(GetParam(), WeightType::kF32);
  for (const auto& [key, value] : cases) {
    const bool is_read = (key == "attn_logit_softcapping" && plain.family == "gemma2") ||
                         (key == "attention.rope_pattern" && plain.family == "llama4");
    if (is_read) continue;
    TinyModel model = plain;
    model.set(key, value);
    EXPECT_THAT(load_error(model), HasSubstr(fmt::format("key {}.{} is", model.family, key)));
  }
  TinyModel rotated = plain;
  rotated.metadata.erase("prism.hadamard.version");
  rotated.metadata.set("prism.hadamard.block_size", uint32_t{32});
  EXPECT_THAT(load_error(rotated), HasSubstr("key prism.hadamard."));
}

TEST_P(EveryFamily, NamesATensorThatNothingUses) {
  TinyModel model = make_tiny_model(GetParam(), WeightType::kF32);
  for (const std::string name : {"dense_2.weight", "cls.output.weight", "rope_factors_long.weight",
                                 "blk.1.attn_sinks.weight", "blk.1.ffn_down_exps.bias", "blk.9.ffn_up.weight"}) {
    if (model.tensors.contains(name)) continue;
    model.tensors[name] = {WeightType::kF32, {1, 1, 1, 1}, {1}};
    EXPECT_THAT(load_error(model), HasSubstr("tensor " + name + " has no place"));
    model.tensors.erase(name);
  }
}

TEST_P(EveryFamily, PassesOverWhatCannotChangeTheResult) {
  TinyModel model = make_tiny_model(GetParam());
  const Rows usual = logits_of(model);
  model.set("vocab_size", uint32_t{kTinyVocabulary});
  model.set("pooling_type", uint32_t{3});
  model.set("attention.causal", true);
  model.set("attention.max_alibi_bias", 0.0F);
  model.set("logit_scale", 1.0F);
  model.set("rope.scaling.finetuned", true);
  model.set("use_parallel_residual", true);
  model.set("vision.block_count", uint32_t{27});
  model.metadata.set("general.license", std::string("mit"));
  model.metadata.set("someones.note", uint32_t{7});
  for (const char* name : {"v.blk.0.ln1.weight", "mm.0.weight", "blk.0.attn_output.input_scale"}) {
    model.tensors[name] = {WeightType::kF32, {1, 1, 1, 1}, {1}};
  }
  EXPECT_TRUE(same_bits(logits_of(model), usual));
}

TEST(Loading, TakesAFileThatLlamaCppSavedWithAllItsDefaults) {
  TinyModel model = make_tiny_model("kimi_linear");
  const Rows usual = logits_of(model);
  model.set("kda.gate_lower_bound", -std::numeric_limits<float>::infinity());
  model.set("wkv.head_size", uint32_t{0});
  model.set("attn_logit_softcapping", 50.0F);
  model.set("expert_weights_norm", false);
  EXPECT_TRUE(same_bits(logits_of(model), usual));
  model.set("attention.causal", false);
  EXPECT_THAT(load_error(model), HasSubstr("attention.causal is false"));
}

TEST(Loading, KimisLatentNormsKeepTheirOwnEpsilon) {
  const Loaded model("kimi_k3");
  std::map<std::string, float> epsilons;
  const auto record = [&](const std::optional<Norm>& norm) {
    if (norm) epsilons[model.program().vectors[*norm->weight].name] = norm->epsilon;
  };
  for (const Op& op : model.program().ops) {
    if (const auto* linear = std::get_if<Linear>(&op)) record(linear->norm);
    if (const auto* combine = std::get_if<Elementwise>(&op)) record(combine->norm);
  }
  EXPECT_EQ(epsilons.at("blk.2.attn_q_a_norm.weight"), 1e-6F);
  EXPECT_EQ(epsilons.at("blk.2.attn_kv_a_norm.weight"), 1e-6F);
  EXPECT_EQ(epsilons.at("blk.2.attn_norm.weight"), 1e-5F);
}

TEST(Loading, TakesOllamasGemma4) {
  TinyModel model = make_tiny_model("gemma4moe");
  const Rows usual = logits_of(model);
  model.tensors["blk.0.ffn_gate_inp.per_expert_scale"] = model.tensors.extract("blk.0.ffn_down_exps.scale").mapped();
  EXPECT_TRUE(same_bits(logits_of(model), usual));
}

TEST(Loading, TakesOllamasNamesForRopeBases) {
  TinyModel model = make_tiny_model("gemma3");
  model.set("rope.freq_base", 500.0F);
  model.set("rope.freq_base_swa", 50.0F);
  const Rows usual = logits_of(model);
  for (const char* key : {"rope.freq_base", "rope.freq_base_swa"}) model.erase(key);
  model.set("rope.global.freq_base", 500.0F);
  model.set("rope.local.freq_base", 50.0F);
  EXPECT_TRUE(same_bits(logits_of(model), usual));
}

TEST(Loading, TakesOllamasQwen35) {
  TinyModel model = make_tiny_model("qwen35");
  const Rows usual = logits_of(model);
  model.set("rope.dimension_sections", std::vector<int32_t>{2, 1, 1});
  model.set("attention.head_count_kv", std::vector<int32_t>{0, 2, 0});
  model.set("mrope_sections", std::vector<int32_t>{2, 1, 1});
  model.set("rope.mrope_interleaved", true);
  model.set("ssm.v_head_reordered", true);
  model.set("image_token_id", uint32_t{100});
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
