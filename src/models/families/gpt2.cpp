// GPT-2: learned positions, LayerNorm and a feed-forward network without a gate.
#include "models/blocks/attention.h"
#include "models/blocks/ends.h"
#include "models/families/list.h"

namespace quern::models {

void build_gpt2(const Builder& model) {
  const int width = model.width();
  const Value x = model.value(width);
  model.program().context_is_fixed = true;
  model.add(Embed{.table = model.matrix("token_embd", width, model.vocabulary()),
                  .positions = model.matrix("position_embd", width, model.program().trained_context),
                  .out = x});

  for (int index = 0; index < model.layers(); ++index) {
    const Builder layer = model.layer(index);

    layer.add_linear(self_attention(layer, read_heads(layer), x, layer.layer_norm("attn_norm")), "attn_output", x);

    Linear up = {x, layer.layer_norm("ffn_norm")};
    const int hidden_width = layer.size("feed_forward_length", kWidth, 4 * width);
    const Value hidden = layer.project(up, layer.product("ffn_up", width, hidden_width, {Activation::kGelu}));
    layer.add(std::move(up));
    layer.add_linear(hidden, "ffn_down", x);
  }
  add_head(model, x, model.layer_norm("output_norm"));
}

}  // namespace quern::models
