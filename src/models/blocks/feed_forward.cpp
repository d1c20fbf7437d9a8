#include "models/blocks/feed_forward.h"

#include "base/error.h"

namespace quern::models {

Gating read_situ_gating(const Keys& keys) {
  Gating gating = {{Activation::kSitu, keys.positive("activation.situ_beta")}};
  const float limit = keys.real("activation.situ_linear_beta");
  if (limit > 0) gating.up = {Activation::kSoftCap, limit};
  return gating;
}

Gating read_clamped_gating(const Builder& layer, std::string_view key) {
  const float limit = layer.keys().layer_real(key, layer.index(), 0);
  if (limit < 0) layer.keys().reject(key, "a limit must be at least 0");
  return limit == 0 ? kSwiGlu : Gating{{Activation::kClampedSilu, limit}, {Activation::kClamp, limit}};
}

Value project_hidden(const Builder& layer, Linear& linear, int hidden, Gating gating, std::string_view suffix) {
  const int width = linear.in.width;
  const std::string up_name = fmt::format("ffn_up{}", suffix);
  if (gating.layout == Gating::kNoGate) return layer.project(linear, layer.product(up_name, width, hidden, gating.up));
  Product gate;
  Product up;
  if (gating.layout == Gating::kFused) {
    const Product both = layer.product(up_name, width, 2 * hidden);
    gate = layer.rows_of(both, 0, hidden);
    up = layer.rows_of(both, hidden, hidden);
  } else {
    gate = layer.product(fmt::format("ffn_gate{}", suffix), width, hidden);
    up = layer.product(up_name, width, hidden);
  }
  gate.activation = gating.gate;
  up.activation = gating.up;
  const Value out = layer.project(linear, std::move(gate));
  linear.projections.back().up = std::move(up);
  return out;
}

Value dense_hidden(const Builder& layer, Value in, std::optional<Norm> norm, Gating gating) {
  const std::optional<int> usual = gating.layout == Gating::kNoGate ? std::optional(4 * layer.width()) : std::nullopt;
  Linear inputs = {in, norm};
  const Value hidden = project_hidden(layer, inputs, layer.size("feed_forward_length", kWidth, usual), gating);
  layer.add(std::move(inputs));
  return hidden;
}

Value dense(const Builder& layer, const Branch& branch, Gating gating) {
  return add_output(layer, branch, dense_hidden(layer, branch.in, branch.norm, gating), "ffn_down");
}

}  // namespace quern::models
