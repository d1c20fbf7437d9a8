// What Kimi K3 takes from Kimi Linear.
#pragma once

#include "convert/blocks.h"

namespace quern::convert {

// Where the two differ within a layer.
struct KimiOptions {
  bool full_rank_gate = false;  // one matrix gates the delta rule's output, not a product of two
  bool attention_gate = false;  // attention's output is gated too
  int64_t expert_width = 0;     // if set, routed experts work at this width, between two more matrices
  bool expert_norm = false;     // a norm comes before the second of those
  Shape decay_shape = {1, 1, 1, 1};
};

std::vector<Layer> plan_kimi_layers(const Json& config, const KimiOptions& options, Plan& plan);

}  // namespace quern::convert
