// DBRX: LayerNorm, clamped queries, keys and values, and experts in every layer.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) {
  build_decoder(model, {.norm = NormKind::kLayerWithoutBias,
                        .ffn_norm = "attn_output_norm",
                        .adjust_heads = clamp_qkv,
                        .moe = MoeStyle{}});
}

}  // namespace

const Family kDbrx = {"dbrx", build};

}  // namespace quern::models
