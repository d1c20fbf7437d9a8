// Qwen3-Next, and Qwen3.5 dense or with experts: gated delta nets, with gated attention in every few layers.
#include "models/blocks/delta_net.h"
#include "models/blocks/ends.h"
#include "models/blocks/experts.h"
#include "models/blocks/gated_attention.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void add_feed_forward(const Builder& layer, Value x) {
  const Branch branch = residual(x, layer.rms_norm("post_attention_norm"));
  if (has_experts(layer)) {
    mixture(layer, read_moe_config(layer, kQwenNextExperts), branch);
  } else {
    dense(layer, branch);
  }
}

void add_attention_layer(const Builder& layer, Value x) {
  gated_attention(layer, residual(x, layer.rms_norm("attn_norm")));
  add_feed_forward(layer, x);
}

template <ValueHeads order>
void build(const Builder& model) {
  const Value x = embed(model);
  for (int index = 0; index < model.layers(); ++index) {
    const Builder layer = model.layer(index);
    if (is_delta_net(layer)) {
      delta_net(layer, residual(x, layer.rms_norm("attn_norm")), order);
      add_feed_forward(layer, x);
    } else {
      add_attention_layer(layer, x);
    }
  }
  add_head(model, x, model.rms_norm("output_norm"));
}

}  // namespace

const Family kQwen3Next = {"qwen3next", build<ValueHeads::kGrouped>, 1e-6F, add_attention_layer};
const Family kQwen35 = {"qwen35", build<ValueHeads::kInterleaved>, 1e-6F, add_attention_layer};
const Family kQwen35Moe = {"qwen35moe", build<ValueHeads::kInterleaved>, 1e-6F, add_attention_layer};

}  // namespace quern::models
