// Qwen3-Next, and Qwen3.5 dense or with experts: gated delta nets, with gated attention in every few layers.
#include "models/blocks/attention.h"
#include "models/blocks/delta_net.h"
#include "models/blocks/ends.h"
#include "models/blocks/experts.h"
#include "models/blocks/rope.h"
#include "models/families/list.h"

namespace quern::models {
namespace {

void add_gated_attention(const Builder& layer, Value x, const Norm& norm) {
  Heads heads = read_heads(layer);
  const int width = heads.cache.key_width;
  if (heads.cache.value_width != width) layer.keys().reject("attention.value_length", "it must equal the keys' length");
  read_qk_norms(layer, heads);
  heads.set_rope(add_rope(layer.model(), Rope::Pairing::kNeox, width));

  // In attn_q, each head's queries are followed by its gates.
  Linear inputs = {x, norm};
  const std::vector<Product> products = layer.stacked(
      "attn_qkv", x.width,
      {{"attn_q", 2 * heads.query_width()}, {"attn_k", heads.key_width()}, {"attn_v", heads.value_width()}});
  const Product& both = products[0];
  const Value queries = layer.value(heads.query_width());
  const Value gates = layer.value(heads.query_width());
  for (int first = 0; first < heads.query_width(); first += width) {
    inputs.projections.push_back(
        {.product = layer.rows_of(both, 2 * first, width), .out = queries.slice(first, width)});
    inputs.projections.push_back(
        {.product = layer.rows_of(both, 2 * first + width, width), .out = gates.slice(first, width)});
  }
  const Qkv qkv = {queries, layer.project(inputs, products[1]), layer.project(inputs, products[2])};
  layer.add(std::move(inputs));

  const Value out = attend(layer, heads, qkv);
  layer.add(Elementwise{.in = out, .gate = gates, .gate_activation = {Activation::kSigmoid}, .out = out});
  layer.add_linear(out, "attn_output", x);
}

void add_feed_forward(const Builder& layer, Value x) {
  const Branch branch = residual(x, layer.rms_norm("post_attention_norm"));
  if (has_experts(layer)) {
    mixture(layer, read_moe_config(layer, {.shared = MoeStyle::kGatedShared, .splits_dense_width = true}), branch);
  } else {
    dense(layer, branch);
  }
}

void add_attention_layer(const Builder& layer, Value x) {
  add_gated_attention(layer, x, layer.rms_norm("attn_norm"));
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
