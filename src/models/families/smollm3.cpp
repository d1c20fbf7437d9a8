// SmolLM3: Llama, without positions in every fourth layer.
#include "models/blocks/decoder.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) {
  build_decoder(model, {.rope = kAdjacentRope, .rope_layers = RopeLayers::kThreeInFour});
}

}  // namespace

const Family kSmolLm3 = {"smollm3", build};

}  // namespace quern::models
