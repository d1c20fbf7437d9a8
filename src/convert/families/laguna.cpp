// Laguna: windowed layers with their own heads and RoPE, a gate on attention, and DeepSeek's experts.
#include "base/error.h"
#include "convert/decoder.h"
#include "convert/families.h"

namespace quern::convert {
namespace {

std::vector<int32_t> read_query_heads(const Json& config, const Heads& usual) {
  const Json listed = config["num_attention_heads_per_layer"];
  std::vector<int32_t> heads(full_attention_layers(config, "sliding_attention", 1).size(), usual.queries);
  if (!listed) return heads;
  const std::vector<Json> counts = listed.items();
  if (counts.size() != heads.size()) listed.reject("must have an entry for each layer");
  for (size_t layer = 0; layer < heads.size(); ++layer) {
    if (counts[layer].count() % usual.keys != 0) counts[layer].reject("must be a multiple of num_key_value_heads");
    heads[layer] = counts[layer].count();
  }
  return heads;
}

SharedExperts plan_experts(const Json& config, Plan& plan) {
  config["norm_topk_prob"].require_flag(true);
  config["decoder_sparse_step"].require_real(1);
  pass_over(config, {"mlp_only_layers"});
  const int64_t dense_layers = count_dense_layers(config, 1);
  // Transformers 5 renames two things in memory, and can be told to save them so.
  const bool renamed =
      plan.has(fmt::format("{}layers.{}.mlp.gate.e_score_correction_bias", plan.model(), dense_layers));
  const Experts routed = {
      .source = "mlp.",
      .count = config["num_experts"].count(),
      .size = config["moe_intermediate_size"].count(),
      .choice_bias = renamed ? "mlp.gate.e_score_correction_bias" : "mlp.experts.e_score_correction_bias"};
  const Ffn shared = {.source = renamed ? "mlp.shared_experts." : "mlp.shared_expert.",
                      .size = config["shared_expert_intermediate_size"].count(),
                      .shared_expert = true};
  set_experts(routed, config["num_experts_per_tok"], plan);
  plan.set_count("expert_gating_func", kSigmoidGating);
  plan.set_count("leading_dense_block_count", dense_layers);
  plan.set_count("expert_shared_feed_forward_length", shared.size);
  plan.set("expert_weights_norm", true);
  plan.set("expert_weights_scale", config["moe_routed_scaling_factor"].positive_or(1));
  return {dense_layers, {.size = config["intermediate_size"].count()}, routed, shared};
}

}  // namespace

void plan_laguna(const Json& given, Plan& plan) {
  const Json config = given.with_defaults(R"({"head_dim": 128, "sliding_window": 512})");
  config["attention_bias"].require_flag(false);
  if (!config["rope_parameters"]["full_attention"]) config["rope_parameters"]["full_attention"].reject("is missing");
  pass_over(config, {"gating", "gating_types"});  // which the gates' shapes repeat
  const Heads usual = read_heads(config);
  const std::vector<int32_t> query_heads = read_query_heads(config, usual);
  const SharedExperts experts = plan_experts(config, plan);
  set_windows(config, 1, plan);
  if (config["rope_parameters"]["sliding_attention"]) plan_window_rope(config, usual.size, plan);

  const auto add_gated_attention = [&](const Layer& layer, Heads heads) {
    heads.queries = query_heads[layer.index];
    add_attention(layer, heads, {.qk_norm = true}, plan);
    const bool by_head = plan.has(layer.from + "self_attn.g_proj.weight", {heads.queries, layer.width});
    add_projection(layer, "attn_gate", "self_attn.g_proj", layer.width, heads.queries * (by_head ? 1 : heads.size),
                   plan);
  };
  plan_decoder(config,
               {.rope = RopeKind::kPartial,
                .attention = add_gated_attention,
                .feed_forward = [&](const Layer& layer) { add_shared_experts(layer, experts, plan); }},
               plan);
  plan.set("attention.head_count", query_heads);
}

}  // namespace quern::convert
