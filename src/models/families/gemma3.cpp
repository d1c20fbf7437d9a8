// Gemma 3: most layers attend to a window, and each branch is normalised both on the way in and on the way out.
#include "models/blocks/ends.h"
#include "models/blocks/gemma.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void build(const Builder& model) {
  // Ollama's files, known by their missing epsilon, also leave out the scaling that every long-context model has.
  const bool lacks_scaling =
      !model.keys().has("attention.layer_norm_rms_epsilon") && model.program().trained_context >= 131072;

  Decoder decoder = gemma_decoder(model);
  decoder.norm_place = NormPlace::kBoth;
  decoder.rope = {.default_base = 1e6, .default_factor = lacks_scaling ? 8.0F : 1.0F};
  decoder.windows = {.period = kGemmaGlobalDistance, .plain_rope = true, .default_base = 1e4F};
  decoder.qk_norm = QkNorm::kEachHead;
  // No key says so, and its depth is what tells the 27B model from the others.
  if (model.layers() == 62) decoder.adjust_heads = scale_as_gemma_27b;
  decoder.logit_cap = read_logit_cap(model);
  build_decoder(model, decoder);
}

}  // namespace

const Family kGemma3 = {"gemma3", build, 1e-6F};
const Family kGemmaEmbedding = {
    .name = "gemma-embedding", .build = build, .default_epsilon = 1e-6F, .is_encoder = true};

}  // namespace quern::models
