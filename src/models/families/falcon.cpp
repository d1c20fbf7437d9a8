// Falcon 7B to 180B: both sublayers read the layer's input, through one LayerNorm or one each.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) {
  build_decoder(model, {.norm = NormKind::kLayer,
                        .attention_norm = model.layer(0).has("attn_norm_2.weight") ? "attn_norm_2" : "attn_norm",
                        .ffn_norm = "attn_norm",
                        .parallel = true,
                        .gating = kExactGelu});
}

}  // namespace

const Family kFalcon = {"falcon", build};

}  // namespace quern::models
