// The attention of Qwen's hybrid models, whose result is gated feature by feature.
#pragma once

#include "models/blocks/branch.h"

namespace quern::models {

// Makes the attention sparse. `rope` is the attention's own, as an index into Program::ropes.
using GatedSelector = Selection (*)(const Builder& layer, const Branch& branch, int rope);

Value gated_attention(const Builder& layer, const Branch& branch, GatedSelector select = nullptr);

}  // namespace quern::models
