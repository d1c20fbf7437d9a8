// OLMo, whose LayerNorms have no weights; OLMoE, with experts; and OLMo 2 and 3, whose norms follow the sublayers.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) {
  build_decoder(model, {.norm = NormKind::kLayerWithoutWeights, .rope = kAdjacentRope, .adjust_heads = clamp_qkv});
}

void build_moe(const Builder& model) {
  build_decoder(model, {.qk_norm = QkNorm::kAllHeads, .moe = MoeStyle{.always_renormalizes = false}});
}

void build_second(const Builder& model) {
  build_decoder(model, {.norm_place = NormPlace::kAfter,
                        .windows = Windows{.period = 4, .plain_rope = true},
                        .qk_norm = QkNorm::kAllHeads});
}

}  // namespace

const Family kOlmo = {"olmo", build, 1e-5F};
const Family kOlmoe = {"olmoe", build_moe};
const Family kOlmo2 = {"olmo2", build_second};

}  // namespace quern::models
