// GPT-2 and the first StarCoder: learned positions, LayerNorm and a feed-forward network without a gate.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) {
  build_decoder(
      model, {.norm = NormKind::kLayer, .rope_layers = RopeLayers::kNone, .gating = kGelu, .learned_positions = true});
}

}  // namespace

const Family kGpt2 = {"gpt2", build, 1e-5F};
const Family kStarCoder = {"starcoder", build, 1e-5F};

}  // namespace quern::models
