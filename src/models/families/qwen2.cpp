// Qwen2 and Qwen2.5. Their queries, keys and values have biases, which come along with the matrices.
#include "models/blocks/attention.h"
#include "models/blocks/ends.h"
#include "models/blocks/feed_forward.h"
#include "models/blocks/rope.h"
#include "models/families/list.h"

namespace quern::models {

void build_qwen2(const Builder& model) {
  const Value x = embed(model);
  for (int index = 0; index < model.layers(); ++index) {
    const Builder layer = model.layer(index);

    Heads heads = read_heads(layer);
    heads.set_rope(add_rope(model, Rope::Pairing::kNeox, heads.cache.key_width));
    layer.add_linear(self_attention(layer, heads, x, layer.rms_norm("attn_norm")), "attn_output", x);

    add_dense(layer, x, layer.rms_norm("ffn_norm"));
  }
  add_head(model, x, model.rms_norm("output_norm"));
}

}  // namespace quern::models
