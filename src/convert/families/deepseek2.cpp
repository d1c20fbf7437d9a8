// DeepSeek V2 and V3, GLM-4.7-Flash and Mistral Small 4: latent attention, and experts beside shared ones.
#include "convert/decoder.h"
#include "convert/families.h"
#include "convert/latent_attention.h"

namespace quern::convert {
namespace {

void plan_latent_decoder(const Json& config, bool sigmoid, Plan& plan) {
  config["rope_interleave"].require_flag(true);
  const Mla mla = plan_mla(config, plan);
  const SharedExperts experts = plan_shared_experts(config, sigmoid, plan);
  plan.set_count("context_length", plan_rope(config, mla.shared_key, plan, RopeKind::kLatent));
  plan.set_count("attention.head_count_kv", 1);
  plan.set_count("attention.q_lora_rank", mla.query_rank);
  plan_decoder_layers(
      config, {},
      {.mtp = true,
       .attention = [&](const Layer& layer,
                        const Heads& /*heads*/) { add_mla(layer.within("self_attn."), mla, /*gated=*/false, plan); },
       .feed_forward = [&](const Layer& layer) { add_shared_experts(layer, experts, plan); }},
      plan);
}

}  // namespace

void plan_deepseek_v2(const Json& config, Plan& plan) {
  // DeepSeek's own code would then drop routed_scaling_factor, and Transformers takes no notice.
  config["norm_topk_prob"].require_flag(false);
  plan_latent_decoder(config.with_defaults(R"({"norm_topk_prob": false, "topk_method": "greedy"})"), /*sigmoid=*/false,
                      plan);
}

void plan_deepseek_v3(const Json& config, Plan& plan) {
  plan_latent_decoder(
      config.with_defaults(
          R"({"first_k_dense_replace": 3, "n_group": 8, "topk_group": 4, "routed_scaling_factor": 2.5})"),
      /*sigmoid=*/true, plan);
}

void plan_glm4_moe_lite(const Json& config, Plan& plan) {
  plan_latent_decoder(
      config.with_defaults(R"({"first_k_dense_replace": 1, "routed_scaling_factor": 1.8, "rms_norm_eps": 1e-5})"),
      /*sigmoid=*/true, plan);
}

void plan_mistral4(const Json& config, Plan& plan) {
  plan_query_growth(config, plan);
  plan_latent_decoder(config, /*sigmoid=*/false, plan);
}

}  // namespace quern::convert
