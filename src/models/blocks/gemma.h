// What the Gemma families have in common.
#pragma once

#include "models/builder.h"

namespace quern::models {

// The default period of the global attention layers.
inline constexpr int kGemmaGlobalDistance = 6;

// Each token's embedding, times the square root of its width.
Value embed_scaled(const Builder& model);
// x = scale * (x + norm(branch))
void add_normed(const Builder& layer, Value branch, std::string_view norm, Value x, float scale = 1);
// The dense network's output, from x.
Value gated_gelu(const Builder& layer, Value x);
// The final norm and the logits, soft-capped by `final_logit_softcapping` if there is one.
void add_capped_head(const Builder& model, Value x);

}  // namespace quern::models
