// Nemotron-H and Nemotron 3: each layer is one sublayer, of the kind that a letter in a pattern names.
#include "base/error.h"
#include "convert/decoder.h"
#include "convert/families.h"
#include "convert/mamba.h"

namespace quern::convert {
namespace {

constexpr FfnNames kUngated = {.gate = nullptr};

struct Mixture {
  Experts routed;
  Ffn shared;
  int64_t latent_width;  // 0 if the experts work at the model's width
};

// M is Mamba-2, * attention, - a feed-forward network, and E experts.
std::string read_pattern(const Json& config) {
  const Json listed = config["layers_block_type"].otherwise(config["layer_types"]);
  const Json letters = config["hybrid_override_pattern"];
  if (!listed) {
    if (letters.text().find_first_not_of("M*-E") != std::string::npos) letters.reject("may hold only M, *, - and E");
    return letters.text();
  }
  std::string pattern;
  for (const Json& item : listed.items()) {
    const std::string& type = item.one_of({"mamba", "linear_attention", "attention", "full_attention", "mlp", "moe"});
    pattern += type == "mlp" ? '-' : type == "moe" ? 'E' : type == "mamba" || type == "linear_attention" ? 'M' : '*';
  }
  return pattern;
}

void check_settings(const Json& config) {
  config["mlp_hidden_act"].require_text("relu2");
  config["mamba_hidden_act"].require_text("silu");
  if (const Json window = config["sliding_window"]) window.reject("is not supported");
  // There is no RoPE, and Transformers 5 writes the settings of experts for every model.
  pass_over(config,
            {"expand", "num_logits_to_keep", "residual_in_fp32", "rescale_prenorm_residual", "partial_rotary_factor",
             "n_routed_experts", "n_shared_experts", "num_experts_per_tok", "n_group", "norm_topk_prob",
             "routed_scaling_factor", "moe_shared_expert_intermediate_size", "moe_shared_expert_overlap"});
}

Mixture plan_mixture(const Json& config, Plan& plan) {
  const Mixture mixture = {{.source = "mixer.",
                            .count = config["n_routed_experts"].count(),
                            .size = config["moe_intermediate_size"].count(),
                            .names = kUngated,
                            .choice_bias = "mixer.gate.e_score_correction_bias"},
                           {.source = "mixer.shared_experts.",
                            .size = config["moe_shared_expert_intermediate_size"].count(),
                            .names = kUngated,
                            .shared_expert = true},
                           config["moe_latent_size"].count_or(0)};
  set_experts(mixture.routed, config["num_experts_per_tok"], plan);
  set_expert_groups(mixture.routed, config, plan);
  plan.set_count("expert_shared_count", 1);
  plan.set_count("expert_shared_feed_forward_length", mixture.shared.size);
  plan.set("expert_weights_norm", config["norm_topk_prob"].flag_or(true));
  plan.set("expert_weights_scale", config["routed_scaling_factor"].positive_or(1));
  if (mixture.latent_width > 0) plan.set_count("moe_latent_size", mixture.latent_width);
  return mixture;
}

void add_mixture(const Layer& layer, const Mixture& mixture, Plan& plan) {
  const int64_t latent = mixture.latent_width;
  add_experts(layer, mixture.routed, latent > 0 ? latent : layer.width, plan);
  add_ffn(layer, mixture.shared, plan);
  if (latent == 0) return;
  add_projection(layer, "ffn_latent_down", "mixer.fc1_latent_proj", layer.width, latent, plan);
  add_projection(layer, "ffn_latent_up", "mixer.fc2_latent_proj", latent, layer.width, plan);
}

// Two layers of the checkpoint, attention and then experts, are one in GGUF.
void add_mtp_head(const Layer& last, const Heads& heads, const Mixture& mixture, Plan& plan) {
  const Layer both = plan_mtp_layer(last, "mtp.layers.", plan);
  const Layer first = both.within("0.");
  const Layer second = both.within("1.");
  add_projection(first, "nextn.eh_proj", "eh_proj", 2 * both.width, both.width, plan);
  add_norm(first, "nextn.enorm", "enorm", both.width, plan);
  add_norm(first, "nextn.hnorm", "hnorm", both.width, plan);
  add_norm(first, "attn_norm", "norm", both.width, plan);
  add_attention(first, heads, {}, plan, "mixer.");
  add_norm(second, "post_attention_norm", "norm", both.width, plan);
  add_mixture(second, mixture, plan);
  add_norm(second, "nextn.shared_head_norm", "final_layernorm", both.width, plan);
}

}  // namespace

void plan_nemotron_h(const Json& given, Plan& plan) {
  const std::string pattern = read_pattern(given);
  const Json config = given.with_defaults(fmt::format(R"({{"num_hidden_layers": {}}})", pattern.size()));
  check_settings(config);
  const Heads heads = read_heads(
      config.with_defaults(fmt::format(R"({{"head_dim": {}}})", config["attention_head_dim"].count_or(128))));
  const Mamba mamba = {config["mamba_num_heads"].count(), config["mamba_head_dim"].count(),
                       config["n_groups"].count_or(8),    config["ssm_state_size"].count(),
                       config["conv_kernel"].count_or(4), config["use_conv_bias"].flag_or(true)};
  const Ffn dense = {.source = "mixer.",
                     .size = config["intermediate_size"].count(),
                     .names = kUngated,
                     .bias = config["mlp_bias"].flag_or(false)};
  std::optional<Mixture> mixture;
  if (pattern.find('E') != std::string::npos) {
    plan.rename_architecture("nemotron_h_moe");
    mixture = plan_mixture(config, plan);
  }
  set_mamba(mamba, config, plan);
  set_heads(heads, plan);
  plan.set_count("context_length", config["max_position_embeddings"].count());

  const std::vector<Layer> layers =
      plan_stack(config, plan, plan.has(plan.model() + "embedding.weight") ? "embedding" : "embeddings");
  if (layers.size() != pattern.size())
    config["num_hidden_layers"].reject("must be the length of the pattern of layers");
  for (const char* key : {"attention.layer_norm_rms_epsilon", "attention.layer_norm_epsilon"})
    plan.set(key, config["layer_norm_epsilon"].positive_or(1e-5F));
  std::vector<bool> attends;
  std::vector<int32_t> sizes;
  for (const Layer& layer : layers) {
    const char kind = pattern[layer.index];
    add_norm(layer, "attn_norm", "norm", layer.width, plan);
    if (kind == 'M') add_mamba(layer.within("mixer."), mamba, plan);
    if (kind == '*') add_attention(layer, heads, {}, plan, "mixer.");
    if (kind == '-') add_ffn(layer, dense, plan);
    if (kind == 'E') add_mixture(layer, *mixture, plan);
    attends.push_back(kind == '*');
    sizes.push_back(kind == '-' ? dense.size : kind == 'E' ? mixture->routed.size : 0);
  }
  if (mixture && plan.has("mtp.layers.1.final_layernorm.weight")) {
    add_mtp_head(layers.back(), heads, *mixture, plan);
    attends.push_back(true);
    sizes.push_back(mixture->routed.size);
  }
  plan.ignore_starting("mtp.");
  set_key_heads(attends, heads.keys, plan);
  plan.set("feed_forward_length", std::move(sizes));
  plan.add_vector("output_norm.weight", plan.model() + "norm_f.weight", layers[0].width);
}

}  // namespace quern::convert
