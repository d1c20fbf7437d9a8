// EAGLE-3: one Llama layer, whose attention reads a token beside the hidden state before it. For a verified token that
// state is a projection of three of the model's layers; within a draft it is the layer's own last output.
#include <utility>

#include "base/error.h"
#include "models/blocks/attention.h"
#include "models/blocks/convolution.h"
#include "models/blocks/feed_forward.h"
#include "models/blocks/rope.h"
#include "models/drafters/target.h"

namespace quern::models {
namespace {

// [norm(the token's row of the table); norm(previous)]
Value add_input(const Builder& layer, const Target& target, Value previous) {
  const int width = layer.width();
  const Value both = layer.value(2 * width);
  const Value token = both.slice(0, width);
  layer.add(target.embedding(layer.model(), token));
  layer.add(Elementwise{.in = token, .norm = layer.rms_norm("attn_norm"), .out = token});
  layer.add(Elementwise{.in = previous, .norm = layer.rms_norm("attn_norm_2"), .out = both.slice(width, width)});
  return both;
}

}  // namespace

void add_eagle3(const Builder& drafter, Target& target) {
  const Keys& keys = drafter.keys();
  if (drafter.layers() != 1) keys.reject("block_count", "EAGLE-3 has one layer");
  if (keys.size("target_hidden_size", kWidth) != target.width())
    keys.reject("target_hidden_size", fmt::format("the model is {} wide; the drafter is for another", target.width()));
  const Builder layer = drafter.layer(0);
  Heads heads = read_heads(layer);
  heads.set_rope(add_rope(drafter, kAdjacentRope, heads.cache.key_width));
  // A pair lies at its token's position, and the first token has no state before it.
  heads.mask.first_position = 1;

  const Value states = target.gather_layer_inputs(drafter);
  std::optional<Norm> norm;
  if (keys.flag("norm_before_fc", false)) norm = drafter.rms_norm("enc.output_norm", states.width);
  const Value x = drafter.linear(states, norm, "fc", drafter.width());
  Linear verified = {add_input(layer, target, delayed(drafter, x))};
  const Value verified_keys = layer.project(verified, "attn_k", heads.key_width());
  const Value verified_values = layer.project(verified, "attn_v", heads.value_width());
  layer.add(std::move(verified));
  const int cache = store_kv(layer, heads, verified_keys, verified_values);

  target.begin_draft_ops().hidden = x;
  const Value both = add_input(layer, target, x);
  if (keys.flag("norm_before_residual", false)) layer.add(Elementwise{.in = both.slice(x.width, x.width), .out = x});
  Linear inputs = {both};
  const Qkv qkv = {layer.project(inputs, "attn_q", heads.query_width()),
                   layer.project(inputs, "attn_k", heads.key_width()),
                   layer.project(inputs, "attn_v", heads.value_width())};
  layer.add(std::move(inputs));
  layer.add(StoreKv{cache, qkv.keys, qkv.values, heads.key_transform, heads.value_transform});
  layer.add_linear(attend(layer, heads, qkv.queries, cache), "attn_output", x);
  add_dense(layer, x, layer.rms_norm("ffn_norm"));
  target.add_head(drafter, x);
}

}  // namespace quern::models
