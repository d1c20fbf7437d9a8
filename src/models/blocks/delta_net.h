// The gated delta net of Qwen's hybrid models.
#pragma once

#include "models/blocks/branch.h"

namespace quern::models {

// Several value heads share each key head.
enum class ValueHeads {
  kInterleaved,  // value head i has key head i mod the key heads
  kGrouped,      // those of one key head lie together, and so do their rows in the fused input matrices
};

// Whether the layer is a delta net, and not attention.
bool is_delta_net(const Builder& layer);
Value delta_net(const Builder& layer, const Branch& branch, ValueHeads order,
                Activation out_gate = {Activation::kSilu});

}  // namespace quern::models
