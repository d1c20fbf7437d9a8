// Dense feed-forward networks.
#pragma once

#include "models/blocks/branch.h"

namespace quern::models {

// hidden = gate(ffn_gate x) * up(ffn_up x)
struct Gating {
  enum Layout {
    kApart,
    kFused,   // `ffn_up` holds both matrices, the gate's first
    kNoGate,  // hidden = up(ffn_up x)
  };
  Activation gate;
  Activation up;
  Layout layout = kApart;
};
inline constexpr Gating kSwiGlu = {{Activation::kSilu}, {}};
inline constexpr Gating kFusedSwiGlu = {{Activation::kSilu}, {}, Gating::kFused};
inline constexpr Gating kGeGlu = {{Activation::kGelu}, {}};
inline constexpr Gating kGelu = {{}, {Activation::kGelu}, Gating::kNoGate};
inline constexpr Gating kExactGelu = {{}, {Activation::kGeluErf}, Gating::kNoGate};
inline constexpr Gating kReluSquared = {{}, {Activation::kReluSquared}, Gating::kNoGate};

// Kimi K3's activations, which are bounded.
Gating read_situ_gating(const Keys& keys);
// SwiGLU whose inputs are clamped, by the layer's value of `key`.
Gating read_clamped_gating(const Builder& layer, std::string_view key);

// Gives `linear` the hidden layer as an output. `suffix` is `_shexp` for a shared expert.
Value project_hidden(const Builder& layer, Linear& linear, int hidden, Gating gating, std::string_view suffix = "");
// The hidden layer of the dense network, from norm(in).
Value dense_hidden(const Builder& layer, Value in, std::optional<Norm> norm, Gating gating);
// ffn_down(hidden)
Value dense(const Builder& layer, const Branch& branch, Gating gating = kSwiGlu);
inline void add_dense(const Builder& layer, Value x, const Norm& norm, Gating gating = kSwiGlu) {
  dense(layer, residual(x, norm), gating);
}

}  // namespace quern::models
