// Mixtures of experts (MoE).
#pragma once

#include "models/blocks/feed_forward.h"

namespace quern::models {

struct MoeConfig;

// What a family knows about its experts that a file does not say.
struct MoeStyle {
  enum Shared {
    kNoShared,
    kShared,       // an expert that every token takes, if the file has one
    kGatedShared,  // times sigmoid(ffn_gate_inp_shexp x)
  };
  Routing::Scores default_scores = Routing::kSoftmax;
  bool always_renormalizes = true;  // otherwise only if `expert_weights_norm` is true
  Shared shared = kNoShared;
  Gating gating = kSwiGlu;
  bool biases = false;  // each expert's matrices have them
  // Without `expert_feed_forward_length`, each expert is as wide as the dense network; with this, the chosen ones
  // together are.
  bool splits_dense_width = false;
  void (*adjust)(const Builder& layer, MoeConfig& moe) = nullptr;
};
// DeepSeek's design, which many others follow, with the scores of its second version and of its third.
inline constexpr MoeStyle kDeepSeek2Experts = {Routing::kSoftmax, false, MoeStyle::kShared};
inline constexpr MoeStyle kDeepSeek3Experts = {Routing::kSigmoid, false, MoeStyle::kShared};

// A narrower space in which the routed experts work: up(norm(experts(down x))).
struct LatentExperts {
  int width = 0;
  std::string_view down;
  std::string_view up;
  std::string_view norm;  // may be empty
};

struct MoeConfig {
  MoeStyle style;
  int experts = 0;
  int hidden = 0;
  Routing routing;
  std::optional<LatentExperts> latent;
};

// Whether the layer has experts, in a model that may also have dense layers.
bool has_experts(const Builder& layer);
// From the layer's keys and its bias for the choice. `experts` stands in for the key `expert_count`.
MoeConfig read_moe_config(const Builder& layer, const MoeStyle& style, std::optional<int> experts = {});

// The routed experts alone.
Value routed_experts(const Builder& layer, const MoeConfig& moe, Value router, const Branch& branch);
// Those, chosen by `ffn_gate_inp`, and any shared expert.
Value mixture(const Builder& layer, const MoeConfig& moe, const Branch& branch);

}  // namespace quern::models
