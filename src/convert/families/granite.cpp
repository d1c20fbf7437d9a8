// Granite 3 and 4: Llama with four scales, and in some models experts, or Mamba-2 in most layers.
#include "base/error.h"
#include "convert/decoder.h"
#include "convert/families.h"
#include "convert/mamba.h"

namespace quern::convert {
namespace {

DecoderOptions plan_scaled_llama(const Json& config, Plan& plan) {
  plan.set("embedding_scale", config["embedding_multiplier"].positive_or(1));
  plan.set("residual_scale", config["residual_multiplier"].positive_or(1));
  plan.set("attention.scale", config["attention_multiplier"].positive_or(1));
  plan.set("logit_scale", config["logits_scaling"].positive_or(1));
  const bool bias = config["attention_bias"].flag_or(false);
  return {.adjacent_rope = true, .qkv_bias = bias, .output_bias = bias};
}

// The network that every token takes. Its first two matrices are one in the checkpoint.
void add_shared(const Layer& layer, int64_t size, const std::string& suffix, Plan& plan) {
  const std::string both = layer.from + "shared_mlp.input_linear.weight";
  plan.add_rows(layer.to + "ffn_gate" + suffix + ".weight", both, layer.width, 2 * size, size, {});
  plan.add_rows(layer.to + "ffn_up" + suffix + ".weight", both, layer.width, 2 * size, size,
                [size](int64_t row) { return size + row; });
  add_projection(layer, "ffn_down" + suffix, "shared_mlp.output_linear", size, layer.width, plan);
}

void plan_experts(const Json& config, DecoderOptions& options, Plan& plan) {
  const int64_t shared = config["shared_intermediate_size"].count_from_zero_or(0);
  const int64_t count = config["num_local_experts"].count_from_zero_or(8);
  if (count == 0) {
    pass_over(config, {"num_experts_per_tok"});
    options.feed_forward = [shared, &plan](const Layer& layer) {
      plan.set_count("feed_forward_length", shared);
      add_shared(layer, shared, "", plan);
    };
    return;
  }
  // Transformers 5 renames the router in memory, and can be told to save it so.
  const bool renamed = plan.has(plan.model() + "layers.0.block_sparse_moe.router.weight");
  const Experts experts = {.source = "block_sparse_moe.",
                           .router = renamed ? "block_sparse_moe.router" : "block_sparse_moe.router.layer",
                           .count = count,
                           .size = config["intermediate_size"].count()};
  if (shared > 0) plan.set_count("expert_shared_feed_forward_length", shared);
  options.experts = experts;
  options.feed_forward = [experts, shared, &plan](const Layer& layer) {
    add_experts(layer, experts, layer.width, plan);
    if (shared > 0) add_shared(layer, shared, "_shexp", plan);
  };
}

std::vector<bool> attention_layers(const Json& config) {
  std::vector<bool> attends;
  for (const Json& type : config["layer_types"].items()) {
    attends.push_back(type.one_of({"mamba", "attention", "linear_attention", "full_attention"}) == "attention" ||
                      type.text() == "full_attention");
  }
  if (std::ssize(attends) != config["num_hidden_layers"].count())
    config["layer_types"].reject("must have an entry for each layer");
  return attends;
}

}  // namespace

void plan_granite(const Json& config, Plan& plan) {
  DecoderOptions options = plan_scaled_llama(config, plan);
  options.ffn_bias = config["mlp_bias"].flag_or(false);
  plan_decoder(config, options, plan);
}

void plan_granite_moe(const Json& config, Plan& plan) {
  DecoderOptions options = plan_scaled_llama(config, plan);
  plan_experts(config, options, plan);
  plan_decoder(config, options, plan);
}

void plan_granite_hybrid(const Json& config, Plan& plan) {
  DecoderOptions options = plan_scaled_llama(config, plan);
  plan_experts(config, options, plan);
  const int64_t heads = config["mamba_n_heads"].count();
  const int64_t inner = config["mamba_expand"].count_or(2) * config["hidden_size"].count();
  if (inner % heads != 0) config["mamba_n_heads"].reject(fmt::format("must divide the {} features", inner));
  pass_over(config, {"mamba_d_head"});
  config["mamba_proj_bias"].require_flag(false);
  const Mamba mamba = {heads,
                       inner / heads,
                       config["mamba_n_groups"].count_or(1),
                       config["mamba_d_state"].count(),
                       config["mamba_d_conv"].count_or(4),
                       config["mamba_conv_bias"].flag_or(true)};
  set_mamba(mamba, config, plan);
  // GGUF uses this key to say whether there is RoPE at all.
  plan.set("rope.scaling.finetuned", config["position_embedding_type"].text_or("") == "rope");

  const std::vector<bool> attends = attention_layers(config);
  options.attention = [&](const Layer& layer, const Heads& attention_heads) {
    if (!attends[layer.index]) return add_mamba(layer.within("mamba."), mamba, plan);
    add_attention(layer, attention_heads, options, plan);
  };
  plan_decoder(config, options, plan);
  set_key_heads(attends, read_heads(config).keys, plan);
}

}  // namespace quern::convert
