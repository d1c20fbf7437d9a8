// GLM-4, with four norms; and GLM-4.5 to 4.7, with DeepSeek's experts.
#include "convert/decoder.h"
#include "convert/families.h"

namespace quern::convert {

void plan_glm4(const Json& given, Plan& plan) {
  static constexpr NormName kNorms[] = {{"attn_norm", "input_layernorm"},
                                        {"post_attention_norm", "post_self_attn_layernorm"},
                                        {"ffn_norm", "post_attention_layernorm"},
                                        {"post_ffw_norm", "post_mlp_layernorm"}};
  const Json config =
      given.with_defaults(R"({"partial_rotary_factor": 0.5, "head_dim": 128, "rms_norm_eps": 1.5625e-7})");
  // Here Transformers too rotates adjacent pairs, so no rows move.
  plan_decoder(
      config,
      {.qkv_bias = config["attention_bias"].flag_or(true),
       .rope = RopeKind::kPartial,
       .norms = kNorms,
       .feed_forward = [&](const Layer& layer) { add_fused_ffn(layer, config["intermediate_size"].count(), plan); }},
      plan);
}

void plan_glm4_moe(const Json& given, Plan& plan) {
  const Json config =
      given.with_defaults(R"({"partial_rotary_factor": 0.5, "first_k_dense_replace": 1, "rms_norm_eps": 1e-5})");
  const SharedExperts experts = plan_shared_experts(config, /*sigmoid=*/true, plan);
  plan_decoder(config,
               {.qkv_bias = config["attention_bias"].flag_or(false),
                .qk_norm = config["use_qk_norm"].flag_or(false),
                .rope = RopeKind::kPartial,
                .norms = kTwoNormsAsNamed,
                .mtp = true,
                .feed_forward = [&](const Layer& layer) { add_shared_experts(layer, experts, plan); }},
               plan);
}

}  // namespace quern::convert
