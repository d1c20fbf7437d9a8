// MiniMax M2: one norm across all query heads and one across all key heads, and experts in every layer.
#include "base/error.h"
#include "convert/decoder.h"
#include "convert/families.h"

namespace quern::convert {

void plan_minimax_m2(const Json& given, Plan& plan) {
  const int64_t head = given["head_dim"].count_or(128);
  const double share = static_cast<double>(given["rotary_dim"].count_or(head)) / static_cast<double>(head);
  const Json config =
      given.with_defaults(fmt::format(R"({{"head_dim": 128, "rope_theta": 5e6, "partial_rotary_factor": {}}})", share));
  config["scoring_func"].require_text("sigmoid");
  config["qk_norm_type"].require_text("per_layer");
  config["use_routing_bias"].require_flag(true);
  for (const Json& type : config["attn_type_list"].items()) type.require_real(1);
  // Left over from MiniMax M1.
  pass_over(config, {"mlp_intermediate_size", "shared_moe_mode", "layernorm_full_attention_beta",
                     "layernorm_linear_attention_beta", "layernorm_mlp_beta"});
  const std::string source = plan.has(plan.model() + "layers.0.mlp.gate.weight") ? "mlp." : "block_sparse_moe.";
  const Experts experts = {.source = source,
                           .count = config["num_local_experts"].count(),
                           .size = config["intermediate_size"].count(),
                           .names = kNumberedFfn,
                           .choice_bias = source + "e_score_correction_bias"};
  plan.set_count("expert_gating_func", kSigmoidGating);
  plan_decoder(config, {.qk_norm_across_heads = true, .rope = RopeKind::kPartial, .experts = experts}, plan);
}

}  // namespace quern::convert
