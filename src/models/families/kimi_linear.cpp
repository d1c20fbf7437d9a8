// Kimi Linear: delta attention with latent attention in every few layers, and experts beside a shared one.
#include "models/blocks/ends.h"
#include "models/blocks/experts.h"
#include "models/blocks/kimi.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) {
  const Value x = embed(model);
  for (int index = 0; index < model.layers(); ++index) {
    const Builder layer = model.layer(index);

    layer.add_linear(kimi_mixer(layer, x, layer.rms_norm("attn_norm"), KimiGates::kLowRank), "attn_output", x);

    const Branch branch = residual(x, layer.rms_norm("ffn_norm"));
    if (has_experts(layer)) {
      mixture(layer, read_moe_config(layer, {.default_scores = Routing::kSigmoid, .shared = MoeStyle::kShared}),
              branch);
    } else {
      dense(layer, branch);
    }
  }
  add_head(model, x, model.rms_norm("output_norm"));
}

}  // namespace

const Family kKimiLinear = {"kimi-linear", build, 1e-5F};

}  // namespace quern::models
