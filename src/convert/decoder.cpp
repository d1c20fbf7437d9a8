#include "convert/decoder.h"

#include <algorithm>

#include "convert/rope.h"

namespace quern::convert {
namespace {

// Shuffles the two halves of each head together, so that RoPE's pairs become adjacent.
Order interleaved(int64_t head) {
  return [head](int64_t row) { return row / head * head + row % head / 2 + row % 2 * (head / 2); };
}

void add_attention(const Layer& layer, const Heads& heads, const DecoderOptions& options, Plan& plan) {
  const std::string from = layer.from + "self_attn.";
  const int64_t queries = heads.queries * heads.size;
  const int64_t keys = heads.keys * heads.size;
  const Transform turned = {.outputs = options.adjacent_rope ? interleaved(heads.size) : Order()};
  plan.add_linear(layer.to + "attn_q", from + "q_proj", layer.width, queries, options.qkv_bias, turned);
  plan.add_linear(layer.to + "attn_k", from + "k_proj", layer.width, keys, options.qkv_bias, turned);
  plan.add_linear(layer.to + "attn_v", from + "v_proj", layer.width, keys, options.qkv_bias);
  if (options.qk_norm) {
    plan.add_vector(layer.to + "attn_q_norm.weight", from + "q_norm.weight", heads.size, turned);
    plan.add_vector(layer.to + "attn_k_norm.weight", from + "k_norm.weight", heads.size, turned);
  }
  plan.add_linear(layer.to + "attn_output", from + "o_proj", queries, layer.width, options.output_bias);
}

}  // namespace

void plan_decoder(const Json& config, const DecoderOptions& options, Plan& plan) {
  config["hidden_act"].require_text("silu");
  if (options.qk_norm) config["use_qk_norm"].require_flag(true);
  const Heads heads = read_heads(config);
  const int64_t ffn = config["intermediate_size"].count();
  const int64_t context = plan_rope(config, heads.size, plan);
  // Until the window fills, attention with and without it are the same.
  plan.set_count("context_length", options.window > 0 ? std::min(context, options.window) : context);
  plan.set_count("feed_forward_length", ffn);
  set_heads(heads, plan);
  if (options.experts) set_experts(*options.experts, config["num_experts_per_tok"], plan);

  const std::vector<Layer> layers = plan_stack(config, plan);
  for (const Layer& layer : layers) {
    add_norm(layer, "attn_norm", "input_layernorm", layer.width, plan);
    add_attention(layer, heads, options, plan);
    add_norm(layer, "ffn_norm", "post_attention_layernorm", layer.width, plan);
    if (options.experts) {
      add_experts(layer, *options.experts, layer.width, plan);
    } else {
      add_ffn(layer, {.size = ffn, .bias = options.ffn_bias}, plan);
    }
  }
  plan.add_vector("output_norm.weight", plan.model() + "norm.weight", layers[0].width);
}

int64_t qwen_window(const Json& config) {
  return config["use_sliding_window"].flag_or(false) ? config["sliding_window"].count_or(0) : 0;
}

}  // namespace quern::convert
