#include "hub/import/decoder.h"

#include <algorithm>

#include "base/error.h"
#include "hub/import/rope.h"

namespace quern::hub {
namespace {

struct Sizes {
  int64_t width;
  int64_t ffn;
  int64_t heads;
  int64_t kv_heads;
  int64_t head;
};

Sizes read_sizes(const Json& config, const DecoderOptions& options) {
  const int64_t width = config["hidden_size"].count();
  const int64_t heads = config["num_attention_heads"].count();
  const int64_t kv_heads = config["num_key_value_heads"].count_or(heads);
  if (heads % kv_heads != 0) config["num_key_value_heads"].reject("must divide num_attention_heads");
  const int64_t usual_head = options.default_head_size > 0 ? options.default_head_size : width / heads;
  return {width, config["intermediate_size"].count(), heads, kv_heads, config["head_dim"].count_or(usual_head)};
}

void plan_layer(const std::string& to, const std::string& from, const Sizes& sizes, const DecoderOptions& options,
                Plan& plan) {
  const auto [width, ffn, heads, kv_heads, head] = sizes;
  const Treatment turned = {.interleaved_head = options.adjacent_rope ? head : 0};
  plan.add_vector(to + "attn_norm.weight", from + "input_layernorm.weight", width);
  plan.add_linear(to + "attn_q", from + "self_attn.q_proj", width, heads * head, options.qkv_bias, turned);
  plan.add_linear(to + "attn_k", from + "self_attn.k_proj", width, kv_heads * head, options.qkv_bias, turned);
  plan.add_linear(to + "attn_v", from + "self_attn.v_proj", width, kv_heads * head, options.qkv_bias);
  if (options.qk_norm) {
    plan.add_vector(to + "attn_q_norm.weight", from + "self_attn.q_norm.weight", head, turned);
    plan.add_vector(to + "attn_k_norm.weight", from + "self_attn.k_norm.weight", head, turned);
  }
  plan.add_linear(to + "attn_output", from + "self_attn.o_proj", heads * head, width, options.output_bias);
  plan.add_vector(to + "ffn_norm.weight", from + "post_attention_layernorm.weight", width);
  plan.add_linear(to + "ffn_gate", from + "mlp.gate_proj", width, ffn, options.ffn_bias);
  plan.add_linear(to + "ffn_up", from + "mlp.up_proj", width, ffn, options.ffn_bias);
  plan.add_linear(to + "ffn_down", from + "mlp.down_proj", ffn, width, options.ffn_bias);
}

}  // namespace

void plan_decoder(const Json& config, const DecoderOptions& options, Plan& plan) {
  if (config["hidden_act"].text_or("silu") != "silu") config["hidden_act"].reject("is supported only as \"silu\"");
  const Sizes sizes = read_sizes(config, options);
  const int64_t layers = config["num_hidden_layers"].count();
  const int64_t context = plan_rope(config, sizes.head, plan);
  // Until the window fills, attention with and without it are the same.
  plan.set_count("context_length", options.window > 0 ? std::min(context, options.window) : context);
  plan.set_count("block_count", layers);
  plan.set_count("embedding_length", sizes.width);
  plan.set_count("feed_forward_length", sizes.ffn);
  plan.set_count("attention.head_count", sizes.heads);
  plan.set_count("attention.head_count_kv", sizes.kv_heads);
  plan.set_count("attention.key_length", sizes.head);
  plan.set_count("attention.value_length", sizes.head);
  plan.set("attention.layer_norm_rms_epsilon", config["rms_norm_eps"].positive_or(1e-6F));

  const std::string model = plan.prefix_if_used("model.");
  plan.add_embeddings(model + "embed_tokens.weight", sizes.width, config["vocab_size"].count(),
                      config["tie_word_embeddings"].flag_or(false));
  for (int64_t layer = 0; layer < layers; ++layer) {
    plan_layer(fmt::format("blk.{}.", layer), fmt::format("{}layers.{}.", model, layer), sizes, options, plan);
  }
  plan.add_vector("output_norm.weight", model + "norm.weight", sizes.width);
}

int64_t qwen_window(const Json& config) {
  return config["use_sliding_window"].flag_or(false) ? config["sliding_window"].count_or(0) : 0;
}

}  // namespace quern::hub
