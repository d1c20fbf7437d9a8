// Multi-head latent attention (MLA): each head makes its keys and values from one short vector for each token.
#pragma once

#include "models/blocks/indexer.h"
#include "models/blocks/rope.h"

namespace quern::models {

struct LatentStyle {
  std::optional<RopeStyle> rope;  // for the key features that all heads share
  std::optional<PositionScale> position_scale;
  bool gated = false;          // the result is multiplied by sigmoid(attn_gate x)
  bool values_in_keys = true;  // as in KvCache
  // Of the latent vectors' norms. Most models' own code gives them its default, and not the one in config.json.
  float epsilon = 1e-6F;
  Selection (*select)(const Builder& layer, const IndexerInput& input) = nullptr;  // makes the attention sparse
};

// The outputs of all heads for norm(x), which have yet to pass through `attn_output`.
Value latent_attention(const Builder& layer, const LatentStyle& style, Value x, std::optional<Norm> norm);

}  // namespace quern::models
