// Kimi Linear: a delta rule with a decay for each key channel (KDA), latent attention (MLA) in some layers, and
// experts.
#include "convert/experts.h"
#include "convert/families.h"
#include "convert/families/kimi.h"
#include "convert/latent_attention.h"

namespace quern::convert {
namespace {

struct Kda {
  int64_t heads;
  int64_t size;
  int64_t taps;
};

std::vector<bool> attention_layers(const Json& config) {
  std::vector<bool> attends = full_attention_layers(config, "linear_attention", 1);
  if (config["layer_types"]) return attends;
  const Json listed = config["linear_attn_config"]["full_attn_layers"];
  if (!listed) listed.reject("is missing");
  attends.assign(attends.size(), false);
  for (const Json& layer : listed.items()) {
    if (layer.count() > std::ssize(attends)) layer.reject("is not one of the layers");
    attends[layer.count() - 1] = true;  // counted from 1
  }
  return attends;
}

Kda plan_kda(const Json& config, Plan& plan) {
  const Json linear = config["linear_attn_config"];
  const Json heads = config["linear_num_heads"].otherwise(linear["num_heads"]);
  const Kda kda = {heads.count(), config["linear_head_dim"].otherwise(linear["head_dim"]).count(),
                   config["linear_conv_kernel_dim"].otherwise(linear["short_conv_kernel_size"]).count()};
  if (kda.heads != config["num_attention_heads"].count()) heads.reject("must equal num_attention_heads");
  plan.set_count("kda.head_dim", kda.size);
  plan.set_count("ssm.conv_kernel", kda.taps);
  return kda;
}

void add_kda(const Layer& layer, const Kda& kda, const KimiOptions& options, Plan& plan) {
  const int64_t channels = kda.heads * kda.size;
  for (const std::string part : {"q", "k", "v"}) {
    add_projection(layer, "attn_" + part, part + "_proj", layer.width, channels, plan);
    add_projection(layer, "ssm_conv1d_" + part, part + "_conv1d", kda.taps, channels, plan, {.keep_f32 = true});
    plan.reshape_last({kda.taps, 1, channels, 1});
  }
  add_projection(layer, "ssm_f_a", "f_a_proj", layer.width, kda.size, plan);
  add_projection(layer, "ssm_f_b", "f_b_proj", kda.size, channels, plan);
  plan.add_vector(layer.to + "ssm_dt.bias", layer.from + "dt_bias", channels);
  plan.add_values(layer.to + "ssm_a", decay_rates(plan.read_start(layer.from + "A_log", kda.heads)));
  plan.reshape_last(options.decay_shape);
  add_projection(layer, "ssm_beta", "b_proj", layer.width, kda.heads, plan);
  if (options.full_rank_gate) {
    add_projection(layer, "ssm_g", "g_proj", layer.width, channels, plan);
  } else {
    add_projection(layer, "ssm_g_a", "g_a_proj", layer.width, kda.size, plan);
    add_projection(layer, "ssm_g_b", "g_b_proj", kda.size, channels, plan);
  }
  add_norm(layer, "ssm_norm", "o_norm", kda.size, plan);
  add_projection(layer, "attn_output", "o_proj", channels, layer.width, plan);
}

// Moonshot's own code and Transformers have different names for these settings.
Experts plan_experts(const Json& config, Plan& plan) {
  config["moe_router_activation_func"].require_text("sigmoid");
  config["moe_layer_freq"].require_real(1);
  config["n_group"].otherwise(config["num_expert_group"]).require_real(1);
  Experts experts = {.source = "block_sparse_moe.",
                     .count = config["num_local_experts"].otherwise(config["num_experts"]).count(),
                     .size = config["moe_intermediate_size"].count(),
                     .names = kNumberedFfn,
                     .choice_bias = "block_sparse_moe.gate.e_score_correction_bias"};
  set_experts(experts, config["num_experts_per_tok"].otherwise(config["num_experts_per_token"]), plan);
  plan.set_count("expert_gating_func", kSigmoidGating);
  plan.set("expert_weights_scale", config["routed_scaling_factor"].positive());
  return experts;
}

void add_routed_experts(const Layer& layer, const Experts& experts, const KimiOptions& options, Plan& plan) {
  const int64_t width = options.expert_width;
  add_experts(layer, experts, width > 0 ? width : layer.width, plan);
  if (width == 0) return;
  add_projection(layer, "ffn_routed_down", experts.source + "routed_expert_down_proj", layer.width, width, plan);
  if (options.expert_norm) add_norm(layer, "ffn_routed_norm", experts.source + "routed_expert_norm", width, plan);
  add_projection(layer, "ffn_routed_up", experts.source + "routed_expert_up_proj", width, layer.width, plan);
}

}  // namespace

std::vector<Layer> plan_kimi_layers(const Json& given, const KimiOptions& options, Plan& plan) {
  const Json config = given.with_defaults(R"({"rms_norm_eps": 1e-5, "max_position_embeddings": 1048576})");
  config["tie_word_embeddings"].require_flag(false);
  const std::vector<bool> attends = attention_layers(config);
  const Kda kda = plan_kda(config, plan);
  config["mla_use_nope"].require_flag(true);
  config["rope_parameters"]["rope_type"].require_text("default");  // there is no RoPE to scale
  const Mla mla = plan_mla(config, plan);
  const Experts experts = plan_experts(config, plan);
  const Ffn dense = {.size = config["intermediate_size"].count()};
  const int64_t dense_layers = config["first_k_dense_replace"].count_from_zero_or(1);
  const int64_t shared_count = config["n_shared_experts"].otherwise(config["num_shared_experts"]).count();
  const Ffn shared = {
      .source = experts.source + "shared_experts.", .size = experts.size * shared_count, .shared_expert = true};
  set_key_heads(attends, 1, plan);
  plan.set_count("context_length", config["model_max_length"].otherwise(config["max_position_embeddings"]).count());
  plan.set_count("feed_forward_length", dense.size);
  plan.set_count("leading_dense_block_count", dense_layers);
  plan.set_count("expert_shared_count", shared_count);

  std::vector<Layer> layers = plan_stack(config, plan);
  for (const Layer& layer : layers) {
    add_norm(layer, "attn_norm", "input_layernorm", layer.width, plan);
    const Layer mixer = layer.within("self_attn.");
    if (attends[layer.index]) {
      add_mla(mixer, mla, options.attention_gate, plan);
    } else {
      add_kda(mixer, kda, options, plan);
    }
    add_norm(layer, "ffn_norm", "post_attention_layernorm", layer.width, plan);
    if (layer.index < dense_layers) {
      add_ffn(layer, dense, plan);
    } else {
      add_routed_experts(layer, experts, options, plan);
      add_ffn(layer, shared, plan);
    }
  }
  plan.add_vector("output_norm.weight", plan.model() + "norm.weight", layers[0].width);
  return layers;
}

void plan_kimi_linear(const Json& config, Plan& plan) {
  config["hidden_act"].require_text("silu");
  config["norm_topk_prob"].otherwise(config["moe_renormalize"]).require_flag(true);
  plan_kimi_layers(config, {.decay_shape = {1, config["num_attention_heads"].count(), 1, 1}}, plan);
}

}  // namespace quern::convert
