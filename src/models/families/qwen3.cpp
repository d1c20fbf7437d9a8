// Qwen3, dense or with experts in every layer. Each head's queries and keys are normalised before RoPE.
#include "models/blocks/attention.h"
#include "models/blocks/ends.h"
#include "models/blocks/feed_forward.h"
#include "models/blocks/rope.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

MoeConfig read_experts(const Builder& layer) {
  // Without a width of their own, the chosen experts share that of the dense network.
  const int dense = layer.size("feed_forward_length", kWidth.or_zero(), 0);
  return read_moe_config(layer, Routing::kSoftmax, dense / layer.size("expert_used_count", kCount));
}

void build_any_qwen3(const Builder& model, bool has_experts) {
  const Value x = embed(model);
  for (int index = 0; index < model.layers(); ++index) {
    const Builder layer = model.layer(index);

    Heads heads = read_heads(layer);
    read_qk_norms(layer, heads);
    heads.set_rope(add_rope(model, Rope::Pairing::kNeox, heads.cache.key_width));
    layer.add_linear(self_attention(layer, heads, x, layer.rms_norm("attn_norm")), "attn_output", x);

    const Norm norm = layer.rms_norm("ffn_norm");
    if (has_experts) {
      add_moe(layer, read_experts(layer), x, norm);
    } else {
      add_dense(layer, x, norm);
    }
  }
  add_head(model, x, model.rms_norm("output_norm"));
}

}  // namespace

void build_qwen3(const Builder& model) { build_any_qwen3(model, false); }
void build_qwen3moe(const Builder& model) { build_any_qwen3(model, true); }

}  // namespace quern::models
