#include "convert/decoder.h"

#include <algorithm>

#include "base/error.h"
#include "convert/orders.h"

namespace quern::convert {
namespace {

std::optional<Layer> plan_mtp_head(const Layer& last, Plan& plan) {
  const std::string from = fmt::format("{}layers.{}.", plan.model(), last.index + 1);
  if (!plan.has(from + "eh_proj.weight")) return std::nullopt;
  Layer layer = plan_mtp_layer(last, from, plan);
  add_projection(layer, "nextn.eh_proj", "eh_proj", 2 * layer.width, layer.width, plan);
  add_norm(layer, "nextn.enorm", "enorm", layer.width, plan);
  add_norm(layer, "nextn.hnorm", "hnorm", layer.width, plan);
  add_norm(layer, "nextn.shared_head_norm", "shared_head.norm", layer.width, plan);
  plan.ignore_starting(from + "embed_tokens.");  // copies of the model's own
  plan.ignore_starting(from + "shared_head.head.");
  return layer;
}

}  // namespace

void add_attention(const Layer& layer, const Heads& heads, const DecoderOptions& options, Plan& plan,
                   const std::string& source) {
  const std::string from = layer.from + source;
  const int64_t queries = heads.queries * heads.size;
  const int64_t keys = heads.keys * heads.size;
  const Transform turned = {.outputs = options.adjacent_rope ? interleaved(heads.size) : Order()};
  plan.add_linear(layer.to + "attn_q", from + "q_proj", layer.width, queries, options.qkv_bias, turned);
  plan.add_linear(layer.to + "attn_k", from + "k_proj", layer.width, keys, options.qkv_bias, turned);
  plan.add_linear(layer.to + "attn_v", from + "v_proj", layer.width, keys, options.qkv_bias);
  if (const bool across = options.qk_norm_across_heads; across || options.qk_norm) {
    plan.add_vector(layer.to + "attn_q_norm.weight", from + "q_norm.weight", across ? queries : heads.size, turned);
    plan.add_vector(layer.to + "attn_k_norm.weight", from + "k_norm.weight", across ? keys : heads.size, turned);
  }
  plan.add_linear(layer.to + "attn_output", from + "o_proj", queries, layer.width, options.output_bias);
}

void add_fused_ffn(const Layer& layer, int64_t size, Plan& plan) {
  add_projection(layer, "ffn_up", "mlp.gate_up_proj", layer.width, 2 * size, plan);
  add_projection(layer, "ffn_down", "mlp.down_proj", size, layer.width, plan);
}

std::vector<Layer> plan_decoder(const Json& config, const DecoderOptions& options, Plan& plan) {
  if (options.qk_norm || options.qk_norm_across_heads) config["use_qk_norm"].require_flag(true);
  const Heads heads = read_heads(config);
  const int64_t context = plan_rope(config, heads.size, plan, options.rope);
  // Until the window fills, attention with and without it are the same.
  plan.set_count("context_length", options.window > 0 ? std::min(context, options.window) : context);
  set_heads(heads, plan);
  return plan_decoder_layers(config, heads, options, plan);
}

std::vector<Layer> plan_decoder_layers(const Json& config, const Heads& heads, const DecoderOptions& options,
                                       Plan& plan) {
  config["hidden_activation"].otherwise(config["hidden_act"]).require_text(options.activation);
  const int64_t ffn = config["intermediate_size"].count();
  plan.set_count("feed_forward_length", ffn);
  if (options.experts) set_experts(*options.experts, config["num_experts_per_tok"], plan);

  std::vector<Layer> layers = plan_stack(config, plan);
  if (std::optional<Layer> head = options.mtp ? plan_mtp_head(layers.back(), plan) : std::nullopt)
    layers.push_back(*std::move(head));
  for (const Layer& layer : layers) {
    for (const auto& [name, source] : options.norms)
      add_norm(layer, name, source, layer.width, plan, options.norm_offset);
    if (options.attention) {
      options.attention(layer, heads);
    } else {
      add_attention(layer, heads, options, plan);
    }
    if (options.feed_forward) {
      options.feed_forward(layer);
    } else if (options.experts) {
      add_experts(layer, *options.experts, layer.width, plan);
    } else {
      add_ffn(layer, {.size = ffn, .bias = options.ffn_bias}, plan);
    }
  }
  plan.add_vector("output_norm.weight", plan.model() + "norm.weight", layers[0].width,
                  {.plus = options.last_norm_offset});
  return layers;
}

int64_t count_dense_layers(const Json& config, int64_t fallback) {
  const std::vector<Json> types = config["mlp_layer_types"].items();
  if (types.empty()) return fallback;
  const auto first_sparse = std::ranges::find_if(types, [](const Json& type) { return type.text() != "dense"; });
  for (const Json& type : std::span(first_sparse, types.end())) type.require_text("sparse");
  return first_sparse - types.begin();
}

SharedExperts plan_shared_experts(const Json& config, bool sigmoid, Plan& plan) {
  config["scoring_func"].require_text(sigmoid ? "sigmoid" : "softmax");
  config["moe_layer_freq"].require_real(1);
  pass_over(config, {"ep_size"});
  const Experts routed = {.source = "mlp.",
                          .count = config["n_routed_experts"].count(),
                          .size = config["moe_intermediate_size"].count(),
                          .choice_bias = sigmoid ? "mlp.gate.e_score_correction_bias" : ""};
  const int64_t shared = config["n_shared_experts"].count();
  const int64_t dense_layers = count_dense_layers(config, config["first_k_dense_replace"].count_from_zero_or(0));
  set_experts(routed, config["num_experts_per_tok"], plan);
  // DeepSeek V2 states groups that it uses only with some methods.
  const bool has_groups = sigmoid || config["topk_method"].text_or("") != "greedy";
  pass_over(config, {"topk_method", "n_group"});
  if (has_groups) set_expert_groups(routed, config, plan);
  if (sigmoid) plan.set_count("expert_gating_func", kSigmoidGating);
  plan.set_count("leading_dense_block_count", dense_layers);
  plan.set_count("expert_shared_count", shared);
  plan.set("expert_weights_norm", config["norm_topk_prob"].flag_or(true));
  plan.set("expert_weights_scale", config["routed_scaling_factor"].positive_or(1));
  return {dense_layers,
          {.size = config["intermediate_size"].count()},
          routed,
          {.source = "mlp.shared_experts.", .size = shared * routed.size, .shared_expert = true}};
}

void add_shared_experts(const Layer& layer, const SharedExperts& design, Plan& plan) {
  if (layer.index < design.dense_layers) return add_ffn(layer, design.dense, plan);
  add_experts(layer, design.routed, layer.width, plan);
  add_ffn(layer, design.shared, plan);
}

int64_t qwen_window(const Json& config) {
  return config["use_sliding_window"].flag_or(false) ? config["sliding_window"].count_or(0) : 0;
}

}  // namespace quern::convert
