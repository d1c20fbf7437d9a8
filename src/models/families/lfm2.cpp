// LFM2 and LFM2.5, dense or with experts: gated short convolutions, with attention in a few layers.
#include "models/blocks/attention.h"
#include "models/blocks/convolution.h"
#include "models/blocks/ends.h"
#include "models/blocks/feed_forward.h"
#include "models/blocks/rope.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

// x += out_proj(C * conv(B * X)), where B, C and X are the thirds of in_proj(norm(x)).
void add_short_convolution(const Builder& layer, Value x, const Norm& norm) {
  const int width = x.width;
  const int taps = layer.keys().size("shortconv.l_cache", kTaps);
  const Value thirds = layer.linear(x, norm, "shortconv.in_proj", 3 * width);
  CausalConv1d convolve = read_convolution(layer, thirds.slice(2 * width, width), taps, {"shortconv.conv.weight"});
  convolve.in_gate = thirds.slice(0, width);
  convolve.out_gate = thirds.slice(width, width);
  layer.add(convolve);
  layer.add_linear(convolve.out, "shortconv.out_proj", x);
}

void add_attention(const Builder& model, const Builder& layer, Value x, const Norm& norm) {
  Heads heads = read_heads(layer);
  heads.cache.windowed = is_windowed(layer);
  read_qk_norms(layer, heads);
  heads.set_rope(add_rope(model, Rope::Pairing::kNeox, heads.cache.key_width));
  layer.add_linear(self_attention(layer, heads, x, norm), "attn_output", x);
}

void build_any_lfm2(const Builder& model, int dense_layers) {
  const Value x = embed(model);
  for (int index = 0; index < model.layers(); ++index) {
    const Builder layer = model.layer(index);

    if (layer.size("attention.head_count_kv", kCount.or_zero()) == 0) {
      add_short_convolution(layer, x, layer.rms_norm("attn_norm"));
    } else {
      add_attention(model, layer, x, layer.rms_norm("attn_norm"));
    }

    if (index < dense_layers) {
      add_dense(layer, x, layer.rms_norm("ffn_norm"));
    } else {
      add_moe(layer, read_moe_config(layer, Routing::kSigmoid), x, layer.rms_norm("ffn_norm"));
    }
  }
  // Despite its usual name, this norm follows the last layer.
  add_head(model, x, model.rms_norm(model.has("output_norm.weight") ? "output_norm" : "token_embd_norm"));
}

}  // namespace

void build_lfm2(const Builder& model) { build_any_lfm2(model, model.layers()); }

void build_lfm2moe(const Builder& model) {
  build_any_lfm2(model, model.keys().size("leading_dense_block_count", kCount.or_zero(), 0));
}

}  // namespace quern::models
