// LFM3: gated short convolutions, among windowed and global attention with a gate for each head.
#include "convert/decoder.h"
#include "convert/families.h"

namespace quern::convert {
namespace {

constexpr std::string_view kDefaultSettings = R"({
  "head_dim": 128, "norm_eps": 1e-5, "tie_word_embeddings": true, "conv_L_cache": 7, "sliding_window": 256,
  "rope_parameters": {
    "sliding_attention": {"rope_theta": 1e4},
    "full_attention": {"rope_type": "proportional", "rope_theta": 1e6, "partial_rotary_factor": 0.5}
  }
})";

constexpr NormName kNorms[] = {{"attn_norm", "operator_norm"},
                               {"ffn_norm", "ffn_norm"},
                               {"post_attention_norm", "post_operator_norm"},
                               {"post_ffw_norm", "post_ffn_norm"}};

}  // namespace

void plan_lfm3(const Json& given, Plan& plan) {
  const Json config = given.with_defaults(kDefaultSettings);
  config["conv_bias"].require_flag(false);
  config["attention_bias"].require_flag(false);
  config["use_attention_gate"].require_flag(true);
  config["hidden_act"].require_text("silu");
  std::vector<bool> attends;
  std::vector<bool> windowed;
  for (const Json& type : config["layer_types"].items()) {
    attends.push_back(type.one_of({"conv", "full_attention", "sliding_attention"}) != "conv");
    windowed.push_back(type.text() == "sliding_attention");
  }
  const Heads heads = read_heads(config);
  const Ffn ffn = {.source = "feed_forward.", .size = config["intermediate_size"].count(), .names = kNumberedFfn};
  const int64_t taps = config["conv_L_cache"].count();
  plan.set_count("context_length", plan_rope(config, heads.size, plan, RopeKind::kPartial));
  plan_window_rope(config, heads.size, plan);
  plan.set_count("feed_forward_length", ffn.size);
  plan.set_count("shortconv.l_cache", taps);
  set_heads(heads, plan);
  set_key_heads(attends, heads.keys, plan);
  set_windows(windowed, config, plan);

  const std::vector<Layer> layers = plan_stack(config, plan);
  if (layers.size() != attends.size()) config["layer_types"].reject("must have an entry for each layer");
  for (const Layer& layer : layers) {
    for (const auto& [name, source] : std::span(kNorms).first(config["use_sandwich_norm"].flag_or(true) ? 4 : 2))
      add_norm(layer, name, source, layer.width, plan);
    if (attends[layer.index]) {
      add_attention(layer, heads, {.qk_norm = true}, plan);
      const bool renamed = plan.has(layer.from + "self_attn.g_proj.weight");
      add_projection(layer, "attn_gate", renamed ? "self_attn.g_proj" : "self_attn.gate_proj", layer.width,
                     heads.queries, plan);
    } else {
      add_short_convolution(layer, taps, plan);
    }
    add_ffn(layer, ffn, plan);
  }
  plan.add_vector("output_norm.weight", plan.model() + "embedding_norm.weight", layers[0].width);
}

}  // namespace quern::convert
