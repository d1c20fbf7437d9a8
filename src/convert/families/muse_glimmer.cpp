// Muse Glimmer: gated attention, with positions in the windowed layers only, and four norms.
#include "convert/decoder.h"
#include "convert/families.h"

namespace quern::convert {
namespace {

constexpr std::string_view kDefaultSettings = R"({
  "head_dim": 128, "rms_norm_eps": 1e-5, "sliding_window": 2048, "final_logit_softcapping": 20, "qk_scale_factor": 3.87,
  "output_multiplier": 0.19611613513818404
})";

void plan_windows(const Json& config, Plan& plan) {
  std::vector<bool> windowed = full_attention_layers(config, "sliding_attention", 4);
  windowed.flip();
  const std::vector<Json> bases = config["layer_rope_theta"].items();
  for (size_t layer = 0; layer < windowed.size(); ++layer) {
    // By default every fourth layer is global, counting back from the last.
    const bool usually = (windowed.size() - 1 - layer) % 4 != 0;
    if (!config["layer_types"]) windowed[layer] = usually;
    const bool has_rope = layer < bases.size() ? bases[layer].real() != 0 : usually;
    if (has_rope != windowed[layer])
      config["layer_rope_theta"].reject("must be 0 in exactly the layers with full attention");
  }
  set_windows(windowed, config, plan);
}

}  // namespace

void plan_muse_glimmer(const Json& given, Plan& plan) {
  const Json config = given.with_defaults(kDefaultSettings);
  config["attention_bias"].require_flag(false);
  config["post_norm_eps"].require_real(1e-8);
  plan.set("logit_scale", config["output_multiplier"].positive());
  plan.set("final_logit_softcapping", config["final_logit_softcapping"].positive());
  plan_windows(config, plan);

  DecoderOptions options = {.adjacent_rope = true, .norms = kFourNorms, .norm_offset = 1};
  options.attention = [&](const Layer& layer, const Heads& heads) {
    add_attention(layer, heads, options, plan);
    add_projection(layer, "attn_gate", "self_attn.gate_proj", layer.width, heads.queries * heads.size, plan);
    // These norms have no weights in the checkpoint. In GGUF they carry the scale of the scores.
    plan.add_values(layer.to + "attn_q_norm.weight",
                    std::vector<float>(heads.size, config["qk_scale_factor"].positive()));
    plan.add_values(layer.to + "attn_k_norm.weight", std::vector<float>(heads.size, 1));
  };
  plan_decoder(config, options, plan);
}

}  // namespace quern::convert
