// Llama 2 and 3, and the models that share their design: SmolLM2, Mistral and, with experts, Mixtral.
#include "models/blocks/attention.h"
#include "models/blocks/ends.h"
#include "models/blocks/feed_forward.h"
#include "models/blocks/rope.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

// llama.cpp's converter drops the window of Mistral 7B v0.1, which its width and its RoPE tell from all other models.
int default_window(const Builder& model) {
  const Keys& keys = model.keys();
  const bool is_first_mistral = model.size("feed_forward_length", kWidth) == 14336 &&
                                keys.real("rope.freq_base", 10000) == 10000 && !keys.has("rope.scaling.factor");
  return is_first_mistral ? 4096 : 0;
}

}  // namespace

void build_llama(const Builder& model) {
  const bool has_experts = model.keys().size("expert_count", kCount.or_zero(), 0) > 0;
  const int window = has_experts ? 0 : default_window(model);
  const Value x = embed(model);
  for (int index = 0; index < model.layers(); ++index) {
    const Builder layer = model.layer(index);

    Heads heads = read_heads(layer);
    heads.cache.windowed = is_windowed(layer, 0, window) && model.program().window < model.program().trained_context;
    // Converters reorder the rows of each head so that neighbours form the pairs.
    heads.set_rope(add_rope(model, Rope::Pairing::kAdjacent, heads.cache.key_width));
    layer.add_linear(self_attention(layer, heads, x, layer.rms_norm("attn_norm")), "attn_output", x);

    const Norm norm = layer.rms_norm("ffn_norm");
    if (has_experts) {
      add_moe(layer, read_moe_config(layer, Routing::kSoftmax, layer.size("feed_forward_length", kWidth)), x, norm);
    } else {
      add_dense(layer, x, norm);
    }
  }
  add_head(model, x, model.rms_norm("output_norm"));
}

}  // namespace quern::models
