// Kimi K3: Kimi Linear's layers, with bounded activations, experts that work in a narrower space, and attention over
// the residual stream, which starts afresh in each block of layers.
#include "models/blocks/ends.h"
#include "models/blocks/feed_forward.h"
#include "models/blocks/kimi.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

Gating read_gating(const Keys& keys) {
  Gating gating = {{Activation::kSitu, keys.positive("activation.situ_beta")}};
  const float limit = keys.real("activation.situ_linear_beta");
  if (limit > 0) gating.up = {Activation::kSoftCap, limit};
  return gating;
}

// A weighted average of the finished blocks' sums and the running one.
Value mix(const Builder& layer, std::vector<Value> candidates, Value x, std::string_view scores) {
  const Norm norm = layer.rms_norm(scores);
  if (candidates.empty()) return x;
  candidates.push_back(x);
  const Value out = layer.value(x.width);
  layer.add(Blend{std::move(candidates), norm, out});
  return out;
}

// x += routed_up(norm(experts(routed_down h))) + shared_expert(h), with h = ffn_norm(in)
void add_latent_experts(const Builder& layer, Gating gating, Value in, Value x) {
  MoeConfig moe = read_moe_config(layer, Routing::kSigmoid);
  moe.gating = gating;
  moe.routing.renormalize = layer.keys().flag("expert_weights_norm", false);
  const int width = layer.keys().size("expert_latent_length", kWidth);

  Linear inputs = {in, layer.rms_norm("ffn_norm")};
  const Value router = layer.project(inputs, "ffn_gate_inp", moe.experts);
  const Value latent = layer.project(inputs, "ffn_routed_down", width);
  const Value hidden = project_hidden(layer, inputs, shared_expert_width(layer, moe.hidden), gating, "_shexp");
  layer.add(std::move(inputs));

  const Value routed = layer.value(width);
  add_experts(layer, moe, router, latent, {}, routed);
  layer.add(Linear{routed,
                   layer.rms_norm("ffn_routed_norm", width),
                   {{.product = layer.product("ffn_routed_up", width, x.width), .add = true, .out = x}}});
  layer.add_linear(hidden, "ffn_down_shexp", x);
}

}  // namespace

void build_kimi_k3(const Builder& model) {
  const int dense_layers = model.keys().size("leading_dense_block_count", kCount.or_zero(), 0);
  const int block_layers = model.keys().size("attn_res.block_size", kCount);
  const Gating gating = read_gating(model.keys());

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
    if (index < dense_layers) {
      layer.add_linear(dense_hidden(layer, in, layer.rms_norm("ffn_norm"), gating), "ffn_down", x);
    } else {
      add_latent_experts(layer, gating, in, x);
    }
  }
  add_head(model, mix(model, blocks, x, "output_res_score"), model.rms_norm("output_norm"));
}

}  // namespace quern::models
