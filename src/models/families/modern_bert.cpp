// ModernBERT: an encoder with RoPE, windows in two layers of three, and LayerNorms without biases.
#include "models/blocks/attention.h"
#include "models/blocks/ends.h"
#include "models/blocks/feed_forward.h"
#include "models/blocks/rope.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

Norm read_norm(const Builder& layer, std::string_view name) {
  Norm norm = layer.rms_norm(name);
  norm.center = true;
  return norm;
}

Gating read_gating(const Keys& keys) {
  const std::string_view name = keys.text("hidden_activation", "gelu");
  if (name == "silu" || name == "swish") return kFusedSwiGlu;
  if (name != "gelu") keys.reject("hidden_activation", "it must be gelu or silu");
  return {{Activation::kGeluErf}, {}, Gating::kFused};
}

void build(const Builder& model) {
  const Value x = embed(model);
  model.add(Elementwise{.in = x, .norm = read_norm(model, "token_embd_norm"), .out = x});
  const float window_base = read_rope_base(model.keys(), "rope.freq_base_swa", 10000);
  for (int index = 0; index < model.layers(); ++index) {
    const Builder layer = model.layer(index);
    Heads heads = read_heads(layer);
    heads.cache.windowed = is_windowed(layer, 3, 0, /*first_is_global=*/true);
    heads.set_rope(add_rope(model, RopeStyle{.default_base = 160000}, heads.cache.key_width,
                            heads.cache.windowed ? std::optional(window_base) : std::nullopt));
    // The first layer's input has just been normalised.
    const auto norm = index > 0 ? std::optional(read_norm(layer, "attn_norm")) : std::nullopt;
    layer.add_linear(self_attention(layer, heads, x, norm), "attn_output", x);
    add_dense(layer, x, read_norm(layer, "ffn_norm"), read_gating(model.keys()));
  }
  add_head(model, x, read_norm(model, "output_norm"));
}

}  // namespace

const Family kModernBert = {.name = "modern-bert", .build = build, .is_encoder = true};

}  // namespace quern::models
