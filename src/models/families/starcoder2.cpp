// StarCoder2: LayerNorm and no gate. Every model has the same window, which llama.cpp's converter drops.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) {
  build_decoder(model, {.norm = NormKind::kLayer, .windows = Windows{.default_size = 4096}, .gating = kGelu});
}

}  // namespace

const Family kStarCoder2 = {"starcoder2", build};

}  // namespace quern::models
