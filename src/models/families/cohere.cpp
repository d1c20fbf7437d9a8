// Command R and Aya: both sublayers read one LayerNorm. Command R7B and Command A add windows, and have positions in
// the windowed layers only.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

Decoder command_r(const Builder& model) {
  return {.norm = NormKind::kLayerWithoutBias,
          .ffn_norm = "attn_norm",
          .parallel = true,
          .rope = kAdjacentRope,
          .qk_norm = model.layer(0).has("attn_q_norm.weight") ? QkNorm::kLayerNormEach : QkNorm::kNone,
          .logit_scale = model.keys().factor("logit_scale", 1)};
}

void build(const Builder& model) { build_decoder(model, command_r(model)); }

void build_second(const Builder& model) {
  Decoder decoder = command_r(model);
  decoder.rope_layers = RopeLayers::kWindowed;
  decoder.windows = {.period = 4, .default_size = 4096};
  build_decoder(model, decoder);
}

}  // namespace

const Family kCommandR = {"command-r", build};
const Family kCohere2 = {"cohere2", build_second};

}  // namespace quern::models
