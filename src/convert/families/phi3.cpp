// Phi-3 and Phi-4, whose matrices are fused in the checkpoint as in GGUF.
#include "convert/decoder.h"
#include "convert/families.h"

namespace quern::convert {

void plan_phi3(const Json& given, Plan& plan) {
  const Json config = given.with_defaults(R"({"rms_norm_eps": 1e-5, "original_max_position_embeddings": 4096})");
  for (const std::string_view name : {"full_attn_mod", "interpolate_factor"}) config[name].require_real(1);
  plan.set_count("attention.sliding_window", config["sliding_window"].count_or(0));
  const auto add_fused_attention = [&](const Layer& layer, const Heads& heads) {
    add_projection(layer, "attn_qkv", "self_attn.qkv_proj", layer.width, (heads.queries + 2 * heads.keys) * heads.size,
                   plan);
    add_projection(layer, "attn_output", "self_attn.o_proj", heads.queries * heads.size, layer.width, plan);
  };
  plan_decoder(
      config,
      {.rope = RopeKind::kPartial,
       .attention = add_fused_attention,
       .feed_forward = [&](const Layer& layer) { add_fused_ffn(layer, config["intermediate_size"].count(), plan); }},
      plan);
}

}  // namespace quern::convert
