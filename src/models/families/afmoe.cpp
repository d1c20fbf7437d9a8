// Arcee's Trinity: gated attention, with positions in the windowed layers only, four norms and DeepSeek's experts.
#include "models/blocks/decoder.h"
#include "models/blocks/ends.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) {
  build_decoder(model, {.norm_place = NormPlace::kBoth,
                        .rope_layers = RopeLayers::kWindowed,
                        .windows = Windows{.period = 4},
                        .qk_norm = QkNorm::kEachHead,
                        .attention_gate = Activation{Activation::kSigmoid},
                        .moe = kDeepSeek3Experts,
                        .embedding_scale = root_of_width(model)});
}

}  // namespace

const Family kAfmoe = {"afmoe", build};

}  // namespace quern::models
