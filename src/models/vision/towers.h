// The vision transformers. `tower` reads the tensors under `v.`, and appends to VisionModel::tower.
#pragma once

#include "models/blocks/feed_forward.h"
#include "models/vision/vision_model.h"

namespace quern::models {

// With layer norms, and a feed-forward network that has no gate. Qwen's has RoPE too.
void build_siglip_tower(const Builder& tower, VisionModel& vision, Activation activation, bool has_rope);
void build_gemma4_tower(const Builder& tower, VisionModel& vision);

// The layers after which Qwen3-VL taps the hidden state.
std::vector<int> deep_layers_of(const Builder& tower);

}  // namespace quern::models
