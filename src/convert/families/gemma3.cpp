// Gemma 3: windowed and global attention, with a norm on both sides of each half of a layer.
#include <cmath>

#include "convert/blocks.h"
#include "convert/families.h"
#include "convert/rope.h"

namespace quern::convert {
namespace {

// The checkpoint's norms multiply by one plus their weights; GGUF's by the weights.
constexpr float kNormOffset = 1;

// The published multimodal configs leave out every setting that has its default.
constexpr std::string_view kDefaultSettings = R"({
  "vocab_size": 262208, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
  "query_pre_attn_scalar": 256, "max_position_embeddings": 131072, "sliding_window": 4096, "sliding_window_pattern": 6,
  "rope_theta": 1e6, "rope_local_base_freq": 1e4, "tie_word_embeddings": true
})";

void set_window_period(const Json& config, Plan& plan) {
  const int64_t period =
      period_of(full_attention_layers(config, "sliding_attention", config["sliding_window_pattern"].count()));
  if (period == 0) config["layer_types"].reject("must have its full_attention layers at regular intervals");
  if (period == 1) return;
  const Json rope = config["rope_parameters"]["sliding_attention"];
  rope["rope_type"].require_text("default");
  plan.set("rope.freq_base_swa", rope["rope_theta"].otherwise(config["rope_local_base_freq"]).positive());
  plan.set_count("attention.sliding_window", config["sliding_window"].count());
  plan.set_count("attention.sliding_window_pattern", period);
}

// GGUF has no key for the scale of scores: readers take it from the head size, or for the 27B's 62 layers from the
// width. Whatever the checkpoint's scale adds to that goes into the weights of the queries' norm.
float query_factor(const Json& config, const Heads& heads) {
  const bool is_27b = config["num_hidden_layers"].count() == 62;
  const int64_t assumed = is_27b ? config["hidden_size"].count() / heads.queries : heads.size;
  return std::sqrt(static_cast<float>(assumed) / config["query_pre_attn_scalar"].positive());
}

void add_scaled_attention(const Layer& layer, const Heads& heads, float factor, Plan& plan) {
  add_projection(layer, "attn_q", "self_attn.q_proj", layer.width, heads.queries * heads.size, plan);
  add_projection(layer, "attn_k", "self_attn.k_proj", layer.width, heads.keys * heads.size, plan);
  add_projection(layer, "attn_v", "self_attn.v_proj", layer.width, heads.keys * heads.size, plan);
  std::vector<float> query_norm = plan.read_vector(layer.from + "self_attn.q_norm.weight", heads.size);
  for (float& weight : query_norm) weight = (weight + kNormOffset) * factor;
  plan.add_values(layer.to + "attn_q_norm.weight", std::move(query_norm));
  add_norm(layer, "attn_k_norm", "self_attn.k_norm", heads.size, plan, kNormOffset);
  add_projection(layer, "attn_output", "self_attn.o_proj", heads.queries * heads.size, layer.width, plan);
}

}  // namespace

void plan_gemma3(const Json& given, Plan& plan) {
  const Json config = given.with_defaults(kDefaultSettings);
  config["hidden_activation"].otherwise(config["hidden_act"]).require_text("gelu_pytorch_tanh");
  config["attention_bias"].require_flag(false);
  if (config["use_bidirectional_attention"].flag_or(false)) {
    plan.rename_architecture("gemma-embedding");
    plan.set("attention.causal", false);
  }
  if (const Json cap = config["attn_logit_softcapping"]) cap.reject("is not supported");
  if (const Json cap = config["final_logit_softcapping"]) plan.set("final_logit_softcapping", cap.positive());
  const Heads heads = read_heads(config);
  const Ffn ffn = {.size = config["intermediate_size"].count()};
  plan.set_count("context_length", plan_rope(config, heads.size, plan));
  plan.set_count("feed_forward_length", ffn.size);
  set_heads(heads, plan);
  set_window_period(config, plan);

  const std::vector<Layer> layers = plan_stack(config, plan);
  for (const Layer& layer : layers) {
    add_norm(layer, "attn_norm", "input_layernorm", layer.width, plan, kNormOffset);
    add_scaled_attention(layer, heads, query_factor(config, heads), plan);
    add_norm(layer, "post_attention_norm", "post_attention_layernorm", layer.width, plan, kNormOffset);
    add_norm(layer, "ffn_norm", "pre_feedforward_layernorm", layer.width, plan, kNormOffset);
    add_ffn(layer, ffn, plan);
    add_norm(layer, "post_ffw_norm", "post_feedforward_layernorm", layer.width, plan, kNormOffset);
  }
  plan.add_vector("output_norm.weight", plan.model() + "norm.weight", layers[0].width, {.plus = kNormOffset});
}

}  // namespace quern::convert
