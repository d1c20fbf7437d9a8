// Kimi K3: Kimi Linear's layers, with bounded activations, experts that work in a narrower space, and attention over
// the residual stream, which starts afresh in each block of layers.
#include "models/blocks/ends.h"
#include "models/blocks/experts.h"
#include "models/blocks/kimi.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

// A weighted average of the finished blocks' sums and the running one.
Value mix(const Builder& layer, std::vector<Value> candidates, Value x, std::string_view scores) {
  const Norm norm = layer.rms_norm(scores);
  if (candidates.empty()) return x;
  candidates.push_back(x);
  const Value out = layer.value(x.width);
  layer.add(Blend{std::move(candidates), norm, out});
  return out;
}

void add_latent_experts(const Builder& layer, Gating gating, Value in, Value x) {
  MoeStyle style = kDeepSeek3Experts;
  style.gating = gating;
  MoeConfig moe = read_moe_config(layer, style);
  moe.latent = {layer.keys().size("expert_latent_length", kWidth), "ffn_routed_down", "ffn_routed_up",
                "ffn_routed_norm"};
  mixture(layer, moe, {in, layer.rms_norm("ffn_norm"), x});
}

void build(const Builder& model) {
  const int block_layers = model.keys().size("attn_res.block_size", kCount);
  const Gating gating = read_situ_gating(model.keys());

  Value x = embed(model);
  std::vector<Value> blocks;
  for (int index = 0; index < model.layers(); ++index) {
    const Builder layer = model.layer(index);

    const Value mixer_in = mix(layer, blocks, x, "attn_res_score");
    const Value mixed = kimi_mixer(layer, mixer_in, layer.rms_norm("attn_norm"), KimiGates::kFull);
    if (index % block_layers == 0) {
      blocks.push_back(x);
      x = layer.linear(mixed, {}, "attn_output", x.width);
    } else {
      layer.add_linear(mixed, "attn_output", x);
    }

    const Value in = mix(layer, blocks, x, "ffn_res_score");
    if (has_experts(layer)) {
      add_latent_experts(layer, gating, in, x);
    } else {
      dense(layer, {in, layer.rms_norm("ffn_norm"), x}, gating);
    }
  }
  add_head(model, mix(model, blocks, x, "output_res_score"), model.rms_norm("output_norm"));
}

}  // namespace

const Family kKimiK3 = {"kimi-k3", build, 1e-5F};

}  // namespace quern::models
