// Phi-1.5 and 2, in which both sublayers read one LayerNorm; and Phi-3 and 4, which may have LongRoPE or a window.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build_second(const Builder& model) {
  build_decoder(model, {.norm = NormKind::kLayer, .ffn_norm = "attn_norm", .parallel = true, .gating = kGelu});
}

void build_third(const Builder& model) { build_decoder(model, {.windows = Windows{}, .gating = kFusedSwiGlu}); }

}  // namespace

const Family kPhi2 = {"phi2", build_second};
const Family kPhi3 = {"phi3", build_third};

}  // namespace quern::models
