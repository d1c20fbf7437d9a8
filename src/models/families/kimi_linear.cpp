// Kimi Linear: delta attention with latent attention in every few layers, and experts beside a shared one.
#include "models/blocks/ends.h"
#include "models/blocks/feed_forward.h"
#include "models/blocks/kimi.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void add_routed_and_shared(const Builder& layer, Value x, const Norm& norm) {
  const MoeConfig moe = read_moe_config(layer, Routing::kSigmoid);
  Linear inputs = {x, norm};
  const Value router = layer.project(inputs, "ffn_gate_inp", moe.experts);
  const Value hidden = project_hidden(layer, inputs, shared_expert_width(layer, moe.hidden), kSwiGlu, "_shexp");
  layer.add(std::move(inputs));
  add_experts(layer, moe, router, x, norm, x);
  layer.add_linear(hidden, "ffn_down_shexp", x);
}

}  // namespace

void build_kimi_linear(const Builder& model) {
  const int dense_layers = model.keys().size("leading_dense_block_count", kCount.or_zero(), 0);
  const Value x = embed(model);
  for (int index = 0; index < model.layers(); ++index) {
    const Builder layer = model.layer(index);

    layer.add_linear(kimi_mixer(layer, x, layer.rms_norm("attn_norm"), KimiGates::kLowRank), "attn_output", x);

    if (index < dense_layers) {
      add_dense(layer, x, layer.rms_norm("ffn_norm"));
    } else {
      add_routed_and_shared(layer, x, layer.rms_norm("ffn_norm"));
    }
  }
  add_head(model, x, model.rms_norm("output_norm"));
}

}  // namespace quern::models
