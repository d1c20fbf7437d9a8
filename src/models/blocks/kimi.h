// The two kinds of mixing layer in Kimi's hybrid models. Neither uses positions.
#pragma once

#include "models/builder.h"

namespace quern::models {

// Where a layer's output gate comes from.
enum class KimiGates {
  kLowRank,  // two small matrices in a delta layer, and no gate in an attention layer
  kFull,     // one matrix, in both
};

bool is_delta_attention(const Builder& layer);
// Kimi delta attention (KDA) of norm(x): the delta rule with a decay for each key feature.
Value delta_attention(const Builder& layer, Value x, const Norm& norm, KimiGates gates);

// Kimi delta attention or multi-head latent attention of norm(x), whichever this layer has. The result has yet to pass
// through `attn_output`.
Value kimi_mixer(const Builder& layer, Value x, const Norm& norm, KimiGates gates);

}  // namespace quern::models
