#include "models/blocks/gemma.h"

#include <cmath>

#include "models/blocks/ends.h"

namespace quern::models {

Value embed_scaled(const Builder& model) { return embed(model, root_of_width(model)); }

Value gated_gelu(const Builder& layer, Value x) { return dense(layer, {x, layer.rms_norm("ffn_norm")}, kGeGlu); }

Decoder gemma_decoder(const Builder& model) { return {.gating = kGeGlu, .embedding_scale = root_of_width(model)}; }

void scale_as_gemma_27b(const Builder& layer, Heads& heads) {
  heads.scale =
      read_score_scale(layer, static_cast<float>(std::sqrt(static_cast<double>(heads.count) / layer.width())));
}

}  // namespace quern::models
