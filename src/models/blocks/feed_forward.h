// Gated feed-forward networks, dense or as a mixture of experts.
#pragma once

#include "models/builder.h"

namespace quern::models {

// hidden = gate(ffn_gate x) * up(ffn_up x)
struct Gating {
  Activation gate;
  Activation up;
};
inline constexpr Gating kSwiGlu = {{Activation::kSilu}, {}};
inline constexpr Gating kGeGlu = {{Activation::kGelu}, {}};

// Gives `linear` the hidden layer as an output. `suffix` is `_shexp` for a shared expert.
Value project_hidden(const Builder& layer, Linear& linear, int hidden, Gating gating, std::string_view suffix = "");
// The hidden layer of the dense network, from norm(in).
Value dense_hidden(const Builder& layer, Value in, const Norm& norm, Gating gating);
// x += ffn_down(hidden(norm(x)))
void add_dense(const Builder& layer, Value x, const Norm& norm, Gating gating = kSwiGlu);

struct MoeConfig {
  int experts = 0;
  int hidden = 0;
  Routing routing;
  Gating gating = kSwiGlu;
};

// From the layer's keys and its bias for the choice. `default_hidden` serves files without
// `expert_feed_forward_length`.
MoeConfig read_moe_config(const Builder& layer, Routing::Scores default_scores, std::optional<int> default_hidden = {});
// Routed experts on norm(in). They add to `out` if it is `in`.
void add_experts(const Builder& layer, const MoeConfig& moe, Value router, Value in, std::optional<Norm> norm,
                 Value out);
// x += experts(norm(x)), routed by `ffn_gate_inp` on the same input.
void add_moe(const Builder& layer, const MoeConfig& moe, Value x, const Norm& norm);

}  // namespace quern::models
