#include "models/blocks/gated_attention.h"

#include <utility>
#include <vector>

#include "models/blocks/attention.h"
#include "models/blocks/rope.h"

namespace quern::models {

Value gated_attention(const Builder& layer, const Branch& branch, GatedSelector select) {
  Heads heads = read_heads(layer);
  const int width = heads.cache.key_width;
  if (heads.cache.value_width != width) layer.keys().reject("attention.value_length", "it must equal the keys' length");
  read_qk_norms(layer, heads);
  heads.set_rope(add_rope(layer.model(), Rope::Pairing::kNeox, width));

  // In attn_q, each head's queries are followed by its gates.
  Linear inputs = {branch.in, branch.norm};
  const std::vector<Product> products = layer.stacked(
      "attn_qkv", branch.in.width,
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

  if (select != nullptr) heads.cache.stride = 1;
  const int cache = store_kv(layer, heads, qkv.keys, qkv.values);
  if (select != nullptr) heads.selection = select(layer, branch, *heads.query_transform.rope);
  const Value out = attend(layer, heads, queries, cache);
  layer.add(Elementwise{.in = out, .gate = gates, .gate_activation = {Activation::kSigmoid}, .out = out});
  return add_output(layer, branch, out, "attn_output");
}

}  // namespace quern::models
