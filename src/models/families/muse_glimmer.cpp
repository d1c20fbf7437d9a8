// Muse Glimmer: gated attention, with positions in the windowed layers only, four norms, and scaled and capped logits.
#include "models/blocks/decoder.h"
#include "models/blocks/ends.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) {
  build_decoder(model, {.norm_place = NormPlace::kBoth,
                        .epsilon_after = 1e-8F,
                        .rope = kAdjacentRope,
                        .rope_layers = RopeLayers::kWindowed,
                        .windows = Windows{.period = 4, .default_size = 2048},
                        .qk_norm = QkNorm::kEachHead,
                        .attention_gate = Activation{Activation::kSigmoid},
                        .norms_embedding = true,
                        .logit_scale = model.keys().positive("logit_scale"),
                        .logit_cap = read_logit_cap(model, 20)});
}

}  // namespace

const Family kMuseGlimmer = {"muse-glimmer", build};

}  // namespace quern::models
