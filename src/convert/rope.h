#pragma once

#include "base/json.h"
#include "convert/plan.h"

namespace quern::convert {

enum class RopeKind {
  kWhole,    // it must turn all of a head
  kPartial,  // it may turn only the first features
  kLatent,   // it turns latent attention's shared features, and YaRN scales the scores
};

// Sets the keys, and any tensors, for the RoPE of the layers with full attention. Returns the context's length.
int64_t plan_rope(const Json& config, int64_t head_size, Plan& plan, RopeKind kind = RopeKind::kWhole);
// For the layers with a window, where they have a RoPE of their own, which is never scaled.
void plan_window_rope(const Json& config, int64_t head_size, Plan& plan);
// Mistral's queries, which grow beyond the original context.
void plan_query_growth(const Json& config, Plan& plan);
// M-RoPE's sections. Text gives each the same position, but llama.cpp needs the key.
void set_rope_sections(const Json& config, std::vector<int32_t> defaults, Plan& plan);

}  // namespace quern::convert
