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

// Qwen's since Qwen3-Next.
inline constexpr MoeStyle kQwenNextExperts = {.shared = MoeStyle::kGatedShared, .splits_dense_width = true};

// A value for MoeStyle::adjust: the chosen experts' weights are made to add up to 1 even if their scores are tiny.
void renormalize_tiny_scores(const Builder& layer, MoeConfig& moe);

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
  std::optional<Gating> shared_gating;  // if it is not the style's
};

// Whether the layer has experts, in a model that may also have dense layers.
bool has_experts(const Builder& layer);
// From the layer's keys and its bias for the choice. `experts` stands in for the key `expert_count`.
MoeConfig read_moe_config(const Builder& layer, const MoeStyle& style, std::optional<int> experts = {});

// The routed experts alone.
Value routed_experts(const Builder& layer, const MoeConfig& moe, Value router, const Branch& branch);
// Those, chosen by `ffn_gate_inp`, and any shared expert.
Value mixture(const Builder& layer, const MoeConfig& moe, const Branch& branch);
// DeepSeek V4's network, dense or with experts as the layer has it: that of V3 with clamped activations. `scores` is as
// MoeStyle::default_scores, and `table` as in Routing.
Value clamped_feed_forward(const Builder& layer, const Branch& branch, Routing::Scores scores, VectorId table = {});

}  // namespace quern::models
