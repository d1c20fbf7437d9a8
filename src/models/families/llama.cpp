// Llama 2 and 3, and the models that share their design: SmolLM2, Mistral and, with experts, Mixtral.
#include "models/blocks/attention.h"
#include "models/blocks/ends.h"
#include "models/blocks/feed_forward.h"
#include "models/blocks/rope.h"
#include "models/families/list.h"

namespace quern::models {

void build_llama(const Builder& model) {
  const bool has_experts = model.keys().size("expert_count", kCount.or_zero(), 0) > 0;
  const Value x = embed(model);
  for (int index = 0; index < model.layers(); ++index) {
    const Builder layer = model.layer(index);

    Heads heads = read_heads(layer);
    // Converters reorder the rows of each head so that neighbours form the pairs.
    heads.turn_by(add_rope(model, Rope::Pairing::kAdjacent, heads.cache.key_width));
    layer.add_linear(self_attention(layer, heads, x, layer.rms_norm("attn_norm")), "attn_output", x);

    const Norm norm = layer.rms_norm("ffn_norm");
    if (has_experts) {
      add_mixture(layer, read_mixture(layer, Routing::kSoftmax, layer.size("feed_forward_length", kWidth)), x, norm);
    } else {
      add_dense(layer, x, norm);
    }
  }
  add_head(model, x, model.rms_norm("output_norm"));
}

}  // namespace quern::models
