#include "models/blocks/gemma.h"

#include <cmath>

#include "models/blocks/ends.h"
#include "models/blocks/feed_forward.h"

namespace quern::models {

Value embed_scaled(const Builder& model) { return embed(model, std::sqrt(static_cast<float>(model.width()))); }

void add_normed(const Builder& layer, Value branch, std::string_view norm, Value x, float scale) {
  layer.add(Elementwise{.in = branch, .norm = layer.rms_norm(norm), .plus = x, .scale = scale, .out = x});
}

Value gated_gelu(const Builder& layer, Value x) {
  return layer.linear(dense_hidden(layer, x, layer.rms_norm("ffn_norm"), kGeGlu), {}, "ffn_down", x.width);
}

void add_capped_head(const Builder& model, Value x) {
  constexpr std::string_view kCap = "final_logit_softcapping";
  Activation cap;
  if (model.keys().real(kCap, 0) != 0) cap = {Activation::kSoftCap, model.keys().positive(kCap)};
  add_head(model, x, model.rms_norm("output_norm"), cap);
}

}  // namespace quern::models
