// Gemma 4: Gemma 3's layer, with larger heads in global layers, and optionally per-layer embeddings, keys and values
// shared with earlier layers, and experts beside the feed-forward network.
#include <algorithm>
#include <optional>

#include "convert/blocks.h"
#include "convert/experts.h"
#include "convert/families.h"

namespace quern::convert {
namespace {

constexpr std::string_view kDefaultSettings = R"({
  "vocab_size": 262144, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "global_head_dim": 512,
  "max_position_embeddings": 131072, "sliding_window": 512, "tie_word_embeddings": true,
  "rope_parameters": {
    "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6},
    "sliding_attention": {"rope_theta": 1e4}
  }
})";

struct Attention {
  std::vector<bool> global;
  Heads windowed_heads;
  Heads global_heads;
  bool global_values_are_keys;
  int64_t layers_with_keys;

  const Heads& heads(int64_t layer) const { return global[layer] ? global_heads : windowed_heads; }
};

// Newer files hold these settings by layer. Should the global layers differ, their tensors will not fit.
Heads read_global_heads(const Json& config, Heads heads, bool values_are_keys) {
  const auto by_layer = config["per_layer_config"].members();
  if (config["per_layer_config"]) return read_heads(by_layer.empty() ? config : by_layer[0].second.over(config));
  heads.size = config["global_head_dim"].count();
  if (values_are_keys) heads.keys = config["num_global_key_value_heads"].count_or(heads.keys);
  if (heads.queries % heads.keys != 0) config["num_global_key_value_heads"].reject("must divide num_attention_heads");
  return heads;
}

Attention read_attention(const Json& config) {
  Attention attention = {.global = full_attention_layers(config, "sliding_attention", 6),
                         .windowed_heads = read_heads(config),
                         .global_values_are_keys = config["attention_k_eq_v"].flag_or(false)};
  attention.global.back() = true;  // as Transformers makes it, whatever the file says
  attention.global_heads = read_global_heads(config, attention.windowed_heads, attention.global_values_are_keys);
  const Json shared = config["num_kv_shared_layers"];
  const int64_t owners = std::ssize(attention.global) - shared.count_from_zero_or(0);
  // GGUF does not name the two layers whose keys and values are shared; readers take the last two that have any.
  if (owners < std::ssize(attention.global) &&
      (owners < 2 || attention.global[owners - 2] || !attention.global[owners - 1])) {
    shared.reject("is supported only if the shared layers follow a windowed layer and then a global one");
  }
  attention.layers_with_keys = owners;
  return attention;
}

void set_attention(const Json& config, const Attention& attention, Plan& plan) {
  std::vector<bool> windowed = attention.global;
  windowed.flip();
  std::vector<int32_t> key_heads(windowed.size());
  for (size_t layer = 0; layer < windowed.size(); ++layer) key_heads[layer] = attention.heads(layer).keys;
  set_heads(attention.global_heads, plan);
  if (attention.global_heads.keys != attention.windowed_heads.keys) plan.set("attention.head_count_kv", key_heads);
  plan.set_count("attention.key_length_swa", attention.windowed_heads.size);
  plan.set_count("attention.value_length_swa", attention.windowed_heads.size);
  plan.set_count("attention.shared_kv_layers", std::ssize(windowed) - attention.layers_with_keys);
  plan.set_count("attention.sliding_window", config["sliding_window"].count());
  plan.set("attention.sliding_window_pattern", std::move(windowed));
}

// Global layers rotate only their highest-frequency pairs, at the frequencies of a whole head. GGUF disables the others
// with huge divisors.
void plan_ropes(const Json& config, const Attention& attention, Plan& plan) {
  const Json windowed = config["rope_parameters"]["sliding_attention"];
  const Json global = config["rope_parameters"]["full_attention"];
  windowed["rope_type"].require_text("default");
  windowed["partial_rotary_factor"].require_real(1);
  global["rope_type"].require_text("proportional");
  global["factor"].require_real(1);
  plan.set("rope.freq_base", global["rope_theta"].positive());
  plan.set("rope.freq_base_swa", windowed["rope_theta"].positive());
  plan.set_count("rope.dimension_count", attention.global_heads.size);
  plan.set_count("rope.dimension_count_swa", attention.windowed_heads.size);
  std::vector<float> divisors(attention.global_heads.size / 2, 1e30F);
  const double share = std::clamp(global["partial_rotary_factor"].real_or(1), 0.0, 1.0);
  std::fill_n(divisors.begin(), static_cast<int64_t>(share * static_cast<double>(divisors.size())), 1.0F);
  plan.add_values("rope_freqs.weight", std::move(divisors));
}

void add_attention(const Layer& layer, const Attention& attention, Plan& plan) {
  const Heads& heads = attention.heads(layer.index);
  add_projection(layer, "attn_q", "self_attn.q_proj", layer.width, heads.queries * heads.size, plan);
  add_norm(layer, "attn_q_norm", "self_attn.q_norm", heads.size, plan);
  if (layer.index < attention.layers_with_keys) {
    add_projection(layer, "attn_k", "self_attn.k_proj", layer.width, heads.keys * heads.size, plan);
    add_norm(layer, "attn_k_norm", "self_attn.k_norm", heads.size, plan);
    if (!attention.global[layer.index] || !attention.global_values_are_keys) {
      add_projection(layer, "attn_v", "self_attn.v_proj", layer.width, heads.keys * heads.size, plan);
    }
  } else {
    plan.ignore_starting(layer.from + "self_attn.k_");
    plan.ignore_starting(layer.from + "self_attn.v_");
  }
  add_projection(layer, "attn_output", "self_attn.o_proj", heads.queries * heads.size, layer.width, plan);
}

std::optional<Experts> plan_experts(const Json& config, Plan& plan) {
  if (!config["enable_moe_block"].flag_or(false)) return std::nullopt;
  Experts experts = {.router = "router.proj",
                     .count = config["num_experts"].count(),
                     .size = config["expert_intermediate_size"].otherwise(config["moe_intermediate_size"]).count()};
  set_experts(experts, config["top_k_experts"], plan);
  return experts;
}

void add_expert_branch(const Layer& layer, const Experts& experts, Plan& plan) {
  add_norm(layer, "post_ffw_norm_1", "post_feedforward_layernorm_1", layer.width, plan);
  add_norm(layer, "pre_ffw_norm_2", "pre_feedforward_layernorm_2", layer.width, plan);
  add_experts(layer, experts, layer.width, plan);
  plan.add_vector(layer.to + "ffn_gate_inp.scale", layer.from + "router.scale", layer.width);
  plan.add_vector(layer.to + "ffn_down_exps.scale", layer.from + "router.per_expert_scale", experts.count);
  add_norm(layer, "post_ffw_norm_2", "post_feedforward_layernorm_2", layer.width, plan);
}

void plan_per_layer_embeddings(const Json& config, const std::vector<Layer>& layers, Plan& plan) {
  const int64_t size = config["hidden_size_per_layer_input"].count_from_zero_or(256);
  plan.set_count("embedding_length_per_layer_input", size);
  if (size == 0) return;
  const int64_t all_layers = size * std::ssize(layers);
  plan.add_linear("per_layer_token_embd", plan.model() + "embed_tokens_per_layer", all_layers, plan.vocabulary());
  plan.add_linear("per_layer_model_proj", plan.model() + "per_layer_model_projection", layers[0].width, all_layers);
  plan.add_vector("per_layer_proj_norm.weight", plan.model() + "per_layer_projection_norm.weight", size);
  for (const Layer& layer : layers) {
    add_projection(layer, "inp_gate", "per_layer_input_gate", layer.width, size, plan);
    add_projection(layer, "proj", "per_layer_projection", size, layer.width, plan);
    add_norm(layer, "post_norm", "post_per_layer_input_norm", layer.width, plan);
  }
}

}  // namespace

void plan_gemma4(const Json& given, Plan& plan) {
  const Json config = given.with_defaults(kDefaultSettings);
  config["hidden_activation"].otherwise(config["hidden_act"]).require_text("gelu_pytorch_tanh");
  config["attention_bias"].require_flag(false);
  config["use_bidirectional_attention"].require_text("vision");
  if (const Json cap = config["final_logit_softcapping"]) plan.set("final_logit_softcapping", cap.positive());
  plan.set_count("context_length", config["max_position_embeddings"].count());
  const Attention attention = read_attention(config);
  set_attention(config, attention, plan);
  plan_ropes(config, attention, plan);
  const std::optional<Experts> experts = plan_experts(config, plan);

  const std::vector<Layer> layers = plan_stack(config, plan);
  std::vector<int32_t> ffn_sizes;
  for (const Layer& layer : layers) {
    const bool wide = layer.index >= attention.layers_with_keys && config["use_double_wide_mlp"].flag_or(false);
    ffn_sizes.push_back(config["intermediate_size"].count() * (wide ? 2 : 1));
    add_norm(layer, "attn_norm", "input_layernorm", layer.width, plan);
    add_attention(layer, attention, plan);
    add_norm(layer, "post_attention_norm", "post_attention_layernorm", layer.width, plan);
    add_norm(layer, "ffn_norm", "pre_feedforward_layernorm", layer.width, plan);
    add_ffn(layer, {.size = ffn_sizes.back()}, plan);
    if (experts) add_expert_branch(layer, *experts, plan);
    add_norm(layer, "post_ffw_norm", "post_feedforward_layernorm", layer.width, plan);
    plan.add_vector(layer.to + "layer_output_scale.weight", layer.from + "layer_scalar", 1);
  }
  plan.set("feed_forward_length", std::move(ffn_sizes));
  plan_per_layer_embeddings(config, layers, plan);
  plan.add_vector("output_norm.weight", plan.model() + "norm.weight", layers[0].width);
}

}  // namespace quern::convert
