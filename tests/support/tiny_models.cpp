#include "support/tiny_models.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/error.h"
#include "formats/encode.h"
#include "gguf/writer.h"

namespace quern::test {
namespace {

constexpr int kWidth = 64;
constexpr int kHidden = 96;
constexpr int kHeads = 4;
constexpr int kKvHeads = 2;
constexpr int kHead = 32;
constexpr int kExperts = 5;
constexpr int kExpertHidden = 32;

class Maker {
 public:
  explicit Maker(WeightType matrix_type) : matrix_type_(matrix_type) {}

  TinyModel model;

  void start(const std::string& family, int layers, bool tied = false) {
    model.family = family;
    model.metadata.set("general.architecture", family);
    model.metadata.set("tokenizer.ggml.tokens", std::vector<std::string>(kTinyVocabulary, "t"));
    sizes({{"block_count", layers}, {"embedding_length", kWidth}, {"context_length", kTinyContext}});
    sizes({{"feed_forward_length", kHidden}, {"attention.head_count", kHeads}, {"attention.head_count_kv", kKvHeads}});
    sizes({{"attention.key_length", kHead}, {"attention.value_length", kHead}});
    model.set(family == "gpt2" ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon", 1e-5F);
    matrix("token_embd", kWidth, kTinyVocabulary);
    if (!tied) matrix("output", kWidth, kTinyVocabulary);
    norm(family.starts_with("lfm2") ? "token_embd_norm" : "output_norm");
  }

  // Later tensors belong to this layer.
  void layer(int index, const char* second_norm = "ffn_norm") {
    prefix_ = fmt::format("blk.{}.", index);
    norm("attn_norm");
    norm(second_norm);
  }

  void sizes(std::initializer_list<std::pair<const char*, int>> keys) {
    for (const auto& [key, size] : keys) model.set(key, static_cast<uint32_t>(size));
  }

  // Evenly spread within `reach` of `middle`.
  void numbers(const std::string& name, std::initializer_list<int64_t> sizes, float middle, float reach,
               WeightType type = WeightType::kF32) {
    Shape shape = {1, 1, 1, 1};
    std::ranges::copy(sizes, shape.begin());
    std::vector<float> values(shape[0] * shape[1] * shape[2]);
    for (float& value : values) value = middle + reach * (static_cast<float>(random_() >> 8) * 0x1p-23F - 1);
    model.tensors[prefix_ + name] = {type, shape, std::move(values)};
  }

  void matrix(const std::string& name, int columns, int rows, int count = 1) {
    numbers(name + ".weight", {columns, rows, count}, 0, std::sqrt(3.0F / columns), matrix_type_);
  }
  void norm(const std::string& name, int width = kWidth, float middle = 1) {
    numbers(name + ".weight", {width}, middle, middle / 4);
  }
  void bias(const std::string& name, int width) { numbers(name + ".bias", {width}, 0, 0.2F); }

  void attention(int head = kHead, int query_parts = 1) {
    matrix("attn_q", kWidth, kHeads * head * query_parts);
    matrix("attn_k", kWidth, kKvHeads * head);
    matrix("attn_v", kWidth, kKvHeads * head);
    matrix("attn_output", kHeads * head, kWidth);
  }

  void qk_norms(int head = kHead, float middle = 1) {
    norm("attn_q_norm", head, middle);
    norm("attn_k_norm", head, middle);
  }

  void feed_forward(const std::string& suffix = "", int hidden = kHidden, int width = kWidth, int count = 1) {
    matrix("ffn_gate" + suffix, width, hidden, count);
    matrix("ffn_up" + suffix, width, hidden, count);
    matrix("ffn_down" + suffix, hidden, width, count);
  }

  void experts(int width = kWidth, int hidden = kExpertHidden) {
    sizes({{"expert_count", kExperts}, {"expert_used_count", 2}});
    if (hidden != kHidden) sizes({{"expert_feed_forward_length", hidden}});
    numbers("ffn_gate_inp.weight", {kWidth, kExperts}, 0, 0.4F);
    feed_forward("_exps", hidden, width, kExperts);
  }

  void erase(const std::string& name) { model.tensors.erase(prefix_ + name + ".weight"); }

 private:
  WeightType matrix_type_;
  std::string prefix_;
  std::mt19937 random_;
};

void llama(Maker& m, bool experts) {
  m.start("llama", 2, !experts);
  if (!experts) m.numbers("rope_freqs.weight", {kHead / 2}, 2, 1);
  for (int i = 0; i < 2; ++i) {
    m.layer(i);
    m.attention();
    experts ? m.experts(kWidth, kHidden) : m.feed_forward();
  }
}

void gpt2(Maker& m, bool /*variant*/) {
  m.start("gpt2", 2, true);
  for (const char* key : {"head_count_kv", "key_length", "value_length"})
    m.model.erase(fmt::format("attention.{}", key));
  m.matrix("position_embd", kWidth, kTinyContext);
  m.bias("output_norm", kWidth);
  for (int i = 0; i < 2; ++i) {
    m.layer(i);
    m.matrix("attn_qkv", kWidth, 3 * kWidth);
    m.bias("attn_qkv", 3 * kWidth);
    m.matrix("attn_output", kWidth, kWidth);
    m.matrix("ffn_up", kWidth, kHidden);
    m.bias("ffn_up", kHidden);
    m.matrix("ffn_down", kHidden, kWidth);
    for (const char* name : {"attn_norm", "ffn_norm", "attn_output", "ffn_down"}) m.bias(name, kWidth);
  }
}

void qwen2(Maker& m, bool /*variant*/) {
  m.start("qwen2", 2);
  m.model.set("rope.scaling.type", std::string("yarn"));
  m.model.set("rope.scaling.factor", 4.0F);
  m.sizes({{"rope.scaling.original_context_length", kTinyContext / 4}});
  m.bias("output", kTinyVocabulary);
  for (int i = 0; i < 2; ++i) {
    m.layer(i);
    m.attention();
    m.bias("attn_q", kHeads * kHead);
    m.bias("attn_k", kKvHeads * kHead);
    m.bias("attn_v", kKvHeads * kHead);
    m.feed_forward();
    m.numbers("ffn_up.scale", {1}, 1.5F, 0.2F);
  }
}

void qwen3(Maker& m, bool experts) {
  m.start(experts ? "qwen3moe" : "qwen3", 2);
  for (int i = 0; i < 2; ++i) {
    m.layer(i);
    m.attention();
    m.qk_norms();
    experts ? m.experts() : m.feed_forward();
  }
}

void lfm2(Maker& m, bool experts) {
  m.start(experts ? "lfm2moe" : "lfm2", 3, true);
  m.model.set("attention.head_count_kv", std::vector<int32_t>{0, kKvHeads, 0});
  m.sizes({{"shortconv.l_cache", 3}});
  // The dense model is the one that is both recurrent and windowed.
  experts ? m.sizes({{"leading_dense_block_count", 1}, {"expert_gating_func", 2}})
          : m.sizes({{"attention.sliding_window", kTinyWindow}});
  for (int i = 0; i < 3; ++i) {
    m.layer(i);
    if (i == 1) {
      m.attention();
      m.qk_norms();
    } else {
      m.matrix("shortconv.in_proj", kWidth, 3 * kWidth);
      m.numbers("shortconv.conv.weight", {3, kWidth}, 0, 0.8F);
      m.matrix("shortconv.out_proj", kWidth, kWidth);
    }
    if (experts && i > 0) {
      m.experts();
      m.bias("exp_probs_b", kExperts);
    } else {
      m.feed_forward();
    }
  }
}

void delta_net(Maker& m) {
  constexpr int kMixed = (2 * kKvHeads + kHeads) * kHead;
  m.matrix("attn_qkv", kWidth, kMixed);
  m.matrix("attn_gate", kWidth, kHeads * kHead);
  m.numbers("ssm_conv1d.weight", {4, kMixed}, 0, 0.8F);
  m.matrix("ssm_alpha", kWidth, kHeads);
  m.matrix("ssm_beta", kWidth, kHeads);
  m.bias("ssm_dt", kHeads);
  m.numbers("ssm_a", {kHeads}, -0.1F, 0.09F);
  m.norm("ssm_norm", kHead);
  m.matrix("ssm_out", kHeads * kHead, kWidth);
}

void qwen35(Maker& m, bool experts) {
  m.start(experts ? "qwen35moe" : "qwen35", 3);
  m.sizes({{"full_attention_interval", 2}, {"rope.dimension_count", 8}, {"ssm.conv_kernel", 4}});
  m.sizes({{"ssm.state_size", kHead}, {"ssm.group_count", kKvHeads}, {"ssm.time_step_rank", kHeads}});
  m.model.set("rope.dimension_sections", std::vector<int32_t>{2, 1, 1, 0});
  for (int i = 0; i < 3; ++i) {
    m.layer(i, "post_attention_norm");
    if (i == 1) {
      m.attention(kHead, 2);
      m.qk_norms();
    } else {
      delta_net(m);
    }
    if (experts) {
      m.experts();
      m.sizes({{"expert_shared_feed_forward_length", kHidden}});
      m.numbers("ffn_gate_inp_shexp.weight", {kWidth}, 0, 0.2F);
    }
    m.feed_forward(experts ? "_shexp" : "");
  }
}

void gemma_layer(Maker& m, int index, int head, float qk_norm) {
  m.layer(index);
  m.norm("post_attention_norm");
  m.norm("post_ffw_norm");
  m.attention(head);
  m.qk_norms(head, qk_norm);
  m.feed_forward();
}

void gemma3(Maker& m, bool /*variant*/) {
  m.start("gemma3", 3, true);
  m.sizes({{"attention.sliding_window", kTinyWindow}, {"attention.sliding_window_pattern", 2}});
  m.model.set("attention.layer_norm_rms_epsilon", 1e-6F);
  m.model.set("rope.freq_base", 1e6F);
  m.model.set("rope.scaling.type", std::string("linear"));
  m.model.set("rope.scaling.factor", 8.0F);
  for (int i = 0; i < 3; ++i) gemma_layer(m, i, kHead, 1);
}

void gemma4_experts(Maker& m) {
  m.experts();
  m.erase("ffn_gate_exps");
  m.erase("ffn_up_exps");
  m.matrix("ffn_gate_up_exps", kWidth, 2 * kExpertHidden, kExperts);
  m.numbers("ffn_gate_inp.scale", {kWidth}, 8, 2);
  m.numbers("ffn_down_exps.scale", {kExperts}, 1, 0.5F);
  for (const char* name : {"pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2"}) m.norm(name);
}

void gemma4(Maker& m, bool experts) {
  constexpr int kInput = 32;
  const int layers = experts ? 2 : 4;
  m.start("gemma4", layers, true);
  m.sizes({{"attention.key_length", 2 * kHead}, {"attention.value_length", 2 * kHead}});
  m.sizes({{"attention.key_length_swa", kHead}, {"attention.value_length_swa", kHead}});
  m.sizes({{"attention.sliding_window", kTinyWindow}});
  m.model.set("attention.sliding_window_pattern", std::vector<bool>{true, false, true, false});
  m.model.set("final_logit_softcapping", 3.0F);
  m.numbers("rope_freqs.weight", {kHead}, 2, 1);
  if (!experts) {
    m.sizes({{"attention.shared_kv_layers", 2}, {"embedding_length_per_layer_input", kInput}});
    m.matrix("per_layer_token_embd", layers * kInput, kTinyVocabulary);
    m.matrix("per_layer_model_proj", kWidth, layers * kInput);
    m.norm("per_layer_proj_norm", kInput);
  }
  for (int i = 0; i < layers; ++i) {
    gemma_layer(m, i, i % 2 == 0 ? kHead : 2 * kHead, 0.4F);
    m.numbers("layer_output_scale.weight", {1}, 0.8F, 0.1F);
    if (experts) {
      gemma4_experts(m);
      if (i == 1) m.erase("attn_v");
      continue;
    }
    m.matrix("inp_gate", kWidth, kInput);
    m.matrix("proj", kInput, kWidth);
    m.norm("post_norm");
    if (i < 2) continue;
    for (const char* name : {"attn_k", "attn_v", "attn_k_norm"}) m.erase(name);
  }
}

void kimi_delta(Maker& m, bool k3) {
  constexpr int kAll = kHeads * kHead;
  for (const char* part : {"q", "k", "v"}) {
    m.matrix(fmt::format("attn_{}", part), kWidth, kAll);
    m.numbers(fmt::format("ssm_conv1d_{}.weight", part), {4, 1, kAll}, 0, 0.8F);
  }
  m.matrix("ssm_f_a", kWidth, kHead);
  m.matrix("ssm_f_b", kHead, kAll);
  m.numbers("ssm_dt.bias", {kAll}, -3, 1);
  m.numbers("ssm_a", {1, kHeads}, -1, 0.5F);
  m.matrix("ssm_beta", kWidth, kHeads);
  m.norm("ssm_norm", kHead);
  if (k3) return m.matrix("ssm_g", kWidth, kAll);
  m.matrix("ssm_g_a", kWidth, kHead);
  m.matrix("ssm_g_b", kHead, kAll);
}

void kimi_latent(Maker& m, bool k3) {
  constexpr int kRank = 64;
  constexpr int kShared = 32;
  m.sizes({{"attention.kv_lora_rank", kRank}, {"rope.dimension_count", kShared}});
  m.sizes({{"attention.key_length_mla", kHead + kShared}, {"attention.value_length_mla", kHead}});
  m.matrix("attn_kv_a_mqa", kWidth, kRank + kShared);
  m.norm("attn_kv_a_norm", kRank);
  m.matrix("attn_k_b", kHead, kRank, kHeads);
  m.matrix("attn_v_b", kRank, kHead, kHeads);
  if (!k3) return m.matrix("attn_q", kWidth, kHeads * (kHead + kShared));
  m.sizes({{"attention.q_lora_rank", kHead}});
  m.matrix("attn_q_a", kWidth, kHead);
  m.norm("attn_q_a_norm", kHead);
  m.matrix("attn_q_b", kHead, kHeads * (kHead + kShared));
  m.matrix("attn_gate", kWidth, kHeads * kHead);
}

void kimi(Maker& m, bool k3) {
  constexpr int kLatent = 32;
  m.start(k3 ? "kimi-k3" : "kimi-linear", 3);
  m.model.set("attention.head_count_kv", std::vector<int32_t>{0, 0, 1});
  m.sizes({{"kda.head_dim", kHead}, {"ssm.conv_kernel", 4}, {"leading_dense_block_count", 1}});
  m.sizes({{"expert_shared_count", 2}, {"expert_gating_func", 2}});
  m.model.set("expert_weights_scale", 1.5F);
  if (k3) {
    m.sizes({{"attn_res.block_size", 2}, {"expert_latent_length", kLatent}});
    m.model.set("expert_weights_norm", true);
    m.model.set("kda.gate_lower_bound", -5.0F);
    m.model.set("activation.situ_beta", 2.0F);
    m.model.set("activation.situ_linear_beta", 3.0F);
    m.numbers("output_res_score.weight", {kWidth}, 0, 0.2F);
  }
  for (int i = 0; i < 3; ++i) {
    m.layer(i);
    i < 2 ? kimi_delta(m, k3) : kimi_latent(m, k3);
    m.matrix("attn_output", kHeads * kHead, kWidth);
    if (k3) {
      m.numbers("attn_res_score.weight", {kWidth}, 0, 0.2F);
      m.numbers("ffn_res_score.weight", {kWidth}, 0, 0.2F);
    }
    if (i == 0) {
      m.feed_forward();
      continue;
    }
    m.experts(k3 ? kLatent : kWidth);
    m.bias("exp_probs_b", kExperts);
    m.feed_forward("_shexp", 2 * kExpertHidden);
    if (!k3) continue;
    m.matrix("ffn_routed_down", kWidth, kLatent);
    m.norm("ffn_routed_norm", kLatent);
    m.matrix("ffn_routed_up", kLatent, kWidth);
  }
}

struct Recipe {
  const char* name;
  void (*make)(Maker&, bool variant);
  bool variant = false;
};

constexpr Recipe kRecipes[] = {
    {"llama", llama},
    {"mixtral", llama, true},
    {"gpt2", gpt2},
    {"qwen2", qwen2},
    {"qwen3", qwen3},
    {"qwen3moe", qwen3, true},
    {"lfm2", lfm2},
    {"lfm2moe", lfm2, true},
    {"qwen35", qwen35},
    {"qwen35moe", qwen35, true},
    {"gemma3", gemma3},
    {"gemma4", gemma4},
    {"gemma4moe", gemma4, true},
    {"kimi_linear", kimi},
    {"kimi_k3", kimi, true},
};

}  // namespace

void TinyModel::write(const std::filesystem::path& path) const {
  std::vector<gguf::PlannedTensor> planned;
  for (const auto& entry : tensors) {
    const Weights& weights = entry.second;
    planned.push_back({entry.first, weights.type, weights.shape, [&weights](const gguf::ByteSink& sink) {
                         const TypeInfo& type = type_info(weights.type);
                         std::vector<uint8_t> bytes(type.bytes(std::ssize(weights.values)));
                         if (type.decode != nullptr) encode_weights(weights.type, weights.values, bytes.data());
                         sink(bytes);
                       }});
  }
  gguf::write(path, metadata, planned);
}

std::vector<std::string> tiny_model_names() {
  std::vector<std::string> names;
  for (const Recipe& recipe : kRecipes) names.emplace_back(recipe.name);
  return names;
}

TinyModel make_tiny_model(const std::string& name, WeightType matrix_type) {
  for (const Recipe& recipe : kRecipes) {
    if (recipe.name != name) continue;
    Maker maker(matrix_type);
    recipe.make(maker, recipe.variant);
    return std::move(maker.model);
  }
  fail("there is no tiny model named {}", name);
}

}  // namespace quern::test
