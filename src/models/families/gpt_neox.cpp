// GPT-NeoX and Pythia: LayerNorm, no gate, and in most models both sublayers read the layer's input.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) {
  build_decoder(
      model,
      {.norm = NormKind::kLayer, .parallel = model.keys().flag("use_parallel_residual", true), .gating = kExactGelu});
}

}  // namespace

const Family kGptNeoX = {"gptneox", build};

}  // namespace quern::models
