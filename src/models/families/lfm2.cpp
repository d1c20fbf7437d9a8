// LFM2 and LFM2.5, dense or with experts: gated short convolutions, with attention in a few layers.
#include "models/blocks/attention.h"
#include "models/blocks/convolution.h"
#include "models/blocks/ends.h"
#include "models/blocks/experts.h"
#include "models/blocks/rope.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void add_attention(const Builder& layer, Value x, const Norm& norm) {
  Heads heads = read_heads(layer);
  heads.cache.windowed = is_windowed(layer);
  read_qk_norms(layer, heads);
  heads.set_rope(add_rope(layer.model(), Rope::Pairing::kNeox, heads.cache.key_width));
  layer.add_linear(self_attention(layer, heads, x, norm), "attn_output", x);
}

void build(const Builder& model) {
  const Value x = embed(model);
  for (int index = 0; index < model.layers(); ++index) {
    const Builder layer = model.layer(index);

    if (layer.size("attention.head_count_kv", kCount.or_zero()) == 0) {
      short_convolution(layer, residual(x, layer.rms_norm("attn_norm")));
    } else {
      add_attention(layer, x, layer.rms_norm("attn_norm"));
    }

    if (has_experts(layer)) {
      const MoeConfig moe = read_moe_config(layer, {.default_scores = Routing::kSigmoid});
      mixture(layer, moe, residual(x, layer.rms_norm("ffn_norm")));
    } else {
      add_dense(layer, x, layer.rms_norm("ffn_norm"));
    }
  }
  // Despite its usual name, this norm follows the last layer.
  add_head(model, x, model.rms_norm(model.has("output_norm.weight") ? "output_norm" : "token_embd_norm"));
}

}  // namespace

const Family kLfm2 = {"lfm2", build, 1e-5F};
const Family kLfm2Moe = {"lfm2moe", build, 1e-5F};

}  // namespace quern::models
