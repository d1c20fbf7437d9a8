// Kimi K3: Kimi Linear's layers with more gates, narrower routed experts, a bounded activation, and attention over the
// residual stream's earlier values.
#include "convert/families.h"
#include "convert/families/kimi.h"

namespace quern::convert {
namespace {

// A residual is scored by a norm and then a projection to one value, so GGUF holds the product of their weights.
void add_residual_score(const std::string& name, const std::string& source, int64_t width, Plan& plan) {
  std::vector<float> score = plan.read_vector(source + "_norm.weight", width);
  const std::vector<float> projection = plan.read_vector(source + "_proj.weight", width);
  for (int64_t i = 0; i < width; ++i) score[i] *= projection[i];
  plan.add_values(name + ".weight", std::move(score));
}

}  // namespace

void plan_kimi_k3(const Json& config, Plan& plan) {
  const Json linear = config["linear_attn_config"];
  config["hidden_act"].require_text("situ");
  linear["use_full_rank_gate"].require_flag(true);
  const KimiOptions options = {.full_rank_gate = true,
                               .attention_gate = config["mla_use_output_gate"].flag_or(true),
                               .expert_width = config["routed_expert_hidden_size"].count_or(0),
                               .expert_norm = config["latent_moe_use_norm"].flag_or(true),
                               .decay_shape = {config["num_attention_heads"].count(), 1, 1, 1}};
  if (const Json bound = linear["gate_lower_bound"]) plan.set("kda.gate_lower_bound", bound.single());
  if (options.expert_width > 0) plan.set_count("expert_latent_length", options.expert_width);
  plan.set("expert_weights_norm", config["moe_renormalize"].flag_or(true));
  plan.set("activation.situ_beta", config["activation_situ_beta"].positive());
  plan.set("activation.situ_linear_beta", config["activation_situ_linear_beta"].single());
  plan.set_count("attn_res.block_size", config["attn_res_block_size"].count());

  const std::vector<Layer> layers = plan_kimi_layers(config, options, plan);
  for (const Layer& layer : layers) {
    add_residual_score(layer.to + "attn_res_score", layer.from + "self_attention_res", layer.width, plan);
    add_residual_score(layer.to + "ffn_res_score", layer.from + "mlp_res", layer.width, plan);
  }
  add_residual_score("output_res_score", plan.model() + "output_attn_res", layers[0].width, plan);
}

}  // namespace quern::convert
