// Qwen3 and the text of Qwen3-VL, dense and with experts.
#include "convert/decoder.h"
#include "convert/families.h"

namespace quern::convert {

void plan_qwen3(const Json& config, Plan& plan) {
  config["attention_bias"].require_flag(false);
  plan_decoder(config.with_defaults(R"({"head_dim": 128})"), {.qk_norm = true, .window = qwen_window(config)}, plan);
}

void plan_qwen3_moe(const Json& config, Plan& plan) {
  config["attention_bias"].require_flag(false);
  config["decoder_sparse_step"].require_real(1);
  if (!config["mlp_only_layers"].items().empty()) config["mlp_only_layers"].reject("is supported only when empty");
  if (!config["norm_topk_prob"].flag_or(false)) config["norm_topk_prob"].reject("is supported only as true");
  const Experts experts = {.source = "mlp.",
                           .count = config["num_local_experts"].otherwise(config["num_experts"]).count(),
                           .size = config["moe_intermediate_size"].count()};
  plan_decoder(config, {.qk_norm = true, .window = qwen_window(config), .experts = experts}, plan);
}

void plan_qwen3_vl(const Json& config, Plan& plan) {
  set_rope_sections(config, {24, 20, 20, 0}, plan);
  plan_qwen3(config.with_defaults(R"({"rope_theta": 5e5})"), plan);
}

void plan_qwen3_vl_moe(const Json& config, Plan& plan) {
  set_rope_sections(config, {24, 20, 20, 0}, plan);
  plan_qwen3_moe(config.with_defaults(R"({"rope_theta": 5e5, "norm_topk_prob": true})"), plan);
}

}  // namespace quern::convert
