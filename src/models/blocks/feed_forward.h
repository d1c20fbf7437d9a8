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

struct Mixture {
  int experts = 0;
  int hidden = 0;
  Routing routing;
  Gating gating = kSwiGlu;
};

// From the layer's keys and its bias for the choice. `usual_hidden` serves files without `expert_feed_forward_length`.
Mixture read_mixture(const Builder& layer, Routing::Scores usual_scores, std::optional<int> usual_hidden = {});
// Routed experts on norm(in). They add to `out` if it is `in`.
void add_experts(const Builder& layer, const Mixture& mixture, Value router, Value in, std::optional<Norm> norm,
                 Value out);
// x += experts(norm(x)), routed by `ffn_gate_inp` on the same input.
void add_mixture(const Builder& layer, const Mixture& mixture, Value x, const Norm& norm);

}  // namespace quern::models
