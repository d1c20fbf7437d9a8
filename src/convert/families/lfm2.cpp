// LFM2 and LFM2.5, dense and with experts: gated short convolutions, and attention in a few layers.
#include <algorithm>

#include "base/bits.h"
#include "convert/blocks.h"
#include "convert/experts.h"
#include "convert/families.h"
#include "convert/rope.h"

namespace quern::convert {
namespace {

constexpr std::string_view kDefaultSettings = R"({
  "rope_theta": 1e6, "norm_eps": 1e-5, "tie_word_embeddings": true, "conv_L_cache": 3, "max_position_embeddings": 128000
})";

std::vector<bool> attention_layers(const Json& config) {
  std::vector<bool> attends = full_attention_layers(config, "conv", 1);
  if (config["layer_types"] || !config["full_attn_idxs"]) return attends;
  attends.assign(attends.size(), false);
  for (const Json& layer : config["full_attn_idxs"].items()) {
    if (layer.integer() < 0 || layer.integer() >= std::ssize(attends)) layer.reject("is not one of the layers");
    attends[layer.integer()] = true;
  }
  return attends;
}

// The dense models state the size of an ungated network with as many weights.
int64_t adjusted_ffn_size(const Json& config) {
  const int64_t stated = config["block_ff_dim"].otherwise(config["intermediate_size"]).count();
  if (!config["block_auto_adjust_ff_dim"].flag_or(true)) return stated;
  const int64_t gated = 2 * stated / 3;
  const double scaled = config["block_ffn_dim_multiplier"].real_or(1) * static_cast<double>(gated);
  return round_up(static_cast<int64_t>(std::clamp(scaled, 1.0, 0x1p24)), config["block_multiple_of"].count_or(256));
}

void add_attention(const Layer& layer, const Heads& heads, Plan& plan) {
  add_projection(layer, "attn_q", "self_attn.q_proj", layer.width, heads.queries * heads.size, plan);
  add_projection(layer, "attn_k", "self_attn.k_proj", layer.width, heads.keys * heads.size, plan);
  add_projection(layer, "attn_v", "self_attn.v_proj", layer.width, heads.keys * heads.size, plan);
  add_norm(layer, "attn_q_norm", "self_attn.q_layernorm", heads.size, plan);
  add_norm(layer, "attn_k_norm", "self_attn.k_layernorm", heads.size, plan);
  add_projection(layer, "attn_output", "self_attn.out_proj", heads.queries * heads.size, layer.width, plan);
}

// `add_feed_forward(layer)` adds what follows a layer's second norm.
void plan_layers(const Json& given, int64_t ffn, Plan& plan,
                 const std::function<void(const Layer&)>& add_feed_forward) {
  const Json config = given.with_defaults(kDefaultSettings);
  config["conv_bias"].require_flag(false);
  config["hidden_act"].require_text("silu");
  const Heads heads = read_heads(config);
  const std::vector<bool> attends = attention_layers(config);
  const int64_t taps = config["conv_L_cache"].count();
  plan.set_count("context_length", plan_rope(config, heads.size, plan));
  plan.set_count("feed_forward_length", ffn);
  plan.set_count("shortconv.l_cache", taps);
  set_heads(heads, plan);
  set_key_heads(attends, heads.keys, plan);

  const std::vector<Layer> layers = plan_stack(config, plan);
  for (const Layer& layer : layers) {
    add_norm(layer, "attn_norm", "operator_norm", layer.width, plan);
    if (attends[layer.index]) {
      add_attention(layer, heads, plan);
    } else {
      add_short_convolution(layer, taps, plan);
    }
    add_norm(layer, "ffn_norm", "ffn_norm", layer.width, plan);
    add_feed_forward(layer);
  }
  // Despite both names, this norm follows the last layer.
  plan.add_vector("token_embd_norm.weight", plan.model() + "embedding_norm.weight", layers[0].width);
}

}  // namespace

void plan_lfm2(const Json& config, Plan& plan) {
  const Ffn ffn = {.source = "feed_forward.", .size = adjusted_ffn_size(config), .names = kNumberedFfn};
  plan_layers(config, ffn.size, plan, [&](const Layer& layer) { add_ffn(layer, ffn, plan); });
}

void plan_lfm2_moe(const Json& config, Plan& plan) {
  config["norm_topk_prob"].require_flag(true);
  config["routed_scaling_factor"].require_real(1);
  const Ffn ffn = {.source = "feed_forward.", .size = config["intermediate_size"].count(), .names = kNumberedFfn};
  const Experts experts = {.source = ffn.source,
                           .count = config["num_experts"].count(),
                           .size = config["moe_intermediate_size"].count(),
                           .names = kNumberedFfn};
  const int64_t dense_layers = config["num_dense_layers"].count_from_zero_or(2);
  set_experts(experts, config["num_experts_per_tok"], plan);
  plan.set_count("expert_gating_func", kSigmoidGating);
  plan.set_count("leading_dense_block_count", dense_layers);

  plan_layers(config, ffn.size, plan, [&](const Layer& layer) {
    if (layer.index < dense_layers) return add_ffn(layer, ffn, plan);
    add_experts(layer, experts, layer.width, plan);
    // llama.cpp needs a bias even where the model has none.
    plan.add_values(layer.to + "exp_probs_b.bias",
                    config["use_expert_bias"].flag_or(true)
                        ? plan.read_vector(layer.from + "feed_forward.expert_bias", experts.count)
                        : std::vector<float>(experts.count));
  });
}

}  // namespace quern::convert
