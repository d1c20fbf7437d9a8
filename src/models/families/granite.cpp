// Granite 3 and 4, and MiniCPM: Llama with scales on its embeddings, sublayers and logits. Granite may have experts,
// and Mamba-2 in most layers.
#include "models/blocks/decoder.h"
#include "models/blocks/mamba.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

struct Scales {
  float embedding = 1;
  float residual = 1;
  float logit_divisor = 1;
};

Decoder scaled_llama(const Keys& keys, const Scales& defaults) {
  return {.rope = kAdjacentRope,
          .moe = MoeStyle{.shared = MoeStyle::kShared},
          .embedding_scale = keys.factor("embedding_scale", defaults.embedding),
          .residual_scale = keys.factor("residual_scale", defaults.residual),
          .logit_scale = 1 / keys.factor("logit_scale", defaults.logit_divisor)};
}

Decoder granite(const Keys& keys) {
  Decoder decoder = scaled_llama(keys, {});
  // The converter uses this key to say whether there is RoPE at all.
  if (!keys.flag("rope.scaling.finetuned", true)) decoder.rope_layers = RopeLayers::kNone;
  return decoder;
}

void build(const Builder& model) { build_decoder(model, granite(model.keys())); }

void build_hybrid(const Builder& model) {
  Decoder decoder = granite(model.keys());
  decoder.recurrence = mamba2;
  build_decoder(model, decoder);
}

void build_minicpm(const Builder& model) {
  const Scales first_models = {12, 1.4F * inverse_root(model.layers()), static_cast<float>(model.width()) / 256};
  build_decoder(model, scaled_llama(model.keys(), first_models));
}

}  // namespace

const Family kGranite = {"granite", build};
const Family kGraniteMoe = {"granitemoe", build};
const Family kGraniteHybrid = {"granitehybrid", build_hybrid};
const Family kMiniCpm = {"minicpm", build_minicpm};

}  // namespace quern::models
