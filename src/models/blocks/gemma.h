// What the Gemma families have in common.
#pragma once

#include "models/blocks/branch.h"
#include "models/blocks/decoder.h"

namespace quern::models {

// The default period of the global attention layers.
inline constexpr int kGemmaGlobalDistance = 6;

// Each token's embedding, times the square root of its width.
Value embed_scaled(const Builder& model);
// The dense network's output, from x.
Value gated_gelu(const Builder& layer, Value x);
// The first Gemma, which the later ones add to.
Decoder gemma_decoder(const Builder& model);
// The 27B models of Gemma 2 and 3 scale their scores by the model's width for each head, and not by the heads' own.
void scale_as_gemma_27b(const Builder& layer, Heads& heads);

}  // namespace quern::models
