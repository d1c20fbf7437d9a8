#include "models/blocks/latent_attention.h"

#include <utility>

#include "models/blocks/attention.h"

namespace quern::models {
namespace {

struct LatentSizes {
  int heads;
  int rank;    // of the latent vector from which each head makes its keys and values
  int own;     // key features that a head makes from it
  int shared;  // key features that all heads take as they are
  int value;
  // Early files hold the heads' matrices as one, `attn_kv_b`, in a form that cannot be applied to the queries.
  bool unsplit;
};

LatentSizes read_latent_sizes(const Builder& layer, const LatentStyle& style) {
  const Keys& keys = layer.keys();
  // It is 1 or the number of heads, as the layout of the matrices shows too.
  layer.size("attention.head_count_kv", kCount, 1);
  const bool early_keys = keys.size("attention.key_length_mla", kHeadWidth.or_zero(), 0) == 0;
  const int key = keys.size(early_keys ? "attention.key_length" : "attention.key_length_mla", kHeadWidth);
  const int shared = keys.size("rope.dimension_count", {style.rope ? 1 : 0, key - 1});
  return {.heads = layer.size("attention.head_count", kCount),
          .rank = keys.size("attention.kv_lora_rank", kHeadWidth),
          .own = key - shared,
          .shared = shared,
          .value = keys.size(early_keys ? "attention.value_length" : "attention.value_length_mla", kHeadWidth),
          .unsplit = style.select == nullptr && layer.has("attn_kv_b.weight") &&
                     (early_keys || !layer.has("attn_k_b.weight"))};
}

Norm latent_norm(const Builder& layer, const LatentStyle& style, std::string_view name, int width) {
  Norm norm = layer.rms_norm(name, width);
  norm.epsilon = style.epsilon;
  return norm;
}

Heads latent_heads(const Builder& layer, const LatentStyle& style, const LatentSizes& sizes, const KvCache& cache) {
  const float factor = style.rope && style.rope->yarn_scales_scores ? yarn_score_factor(layer.keys()) : 1;
  Heads heads = {.count = sizes.heads,
                 .cache = cache,
                 .scale = read_score_scale(layer, factor * inverse_root(sizes.own + sizes.shared)),
                 .position_scale = style.position_scale};
  if (std::optional<RopeStyle> rope = style.rope) {
    rope->offset = cache.key_width - sizes.shared;
    heads.set_rope(add_rope(layer.model(), *rope, sizes.shared));
  }
  return heads;
}

// With absorbed weights: the heads' key matrices are applied to the queries and their value matrices to the results, so
// the cache holds one latent head for all of them.
Value attend_to_latent(const Builder& layer, const LatentStyle& style, const LatentSizes& sizes, Value own,
                       Value queries, Value latent, const IndexerInput& indexed) {
  Heads heads = latent_heads(layer, style, sizes,
                             {.heads = 1,
                              .key_width = latent.width,
                              .value_width = sizes.rank,
                              .values_in_keys = style.values_in_keys,
                              .stride = style.select != nullptr ? 1 : 0});
  const int cache = store_kv(layer, heads, latent, latent.slice(0, sizes.rank));
  if (style.select != nullptr) heads.selection = style.select(layer, indexed);
  layer.ignore("attn_kv_b");  // the two matrices below, before they were split
  const auto matrices = [&](std::string_view name, int columns, int rows) {
    return Product{layer.tensor(name, {columns, rows, sizes.heads, 1})};
  };
  add_per_head(layer, matrices("attn_k_b.weight", sizes.own, sizes.rank), sizes.heads, own, queries);
  const Value out = layer.value(sizes.heads * sizes.value);
  const Value results = attend(layer, heads, queries, cache);
  add_per_head(layer, matrices("attn_v_b.weight", sizes.rank, sizes.value), sizes.heads, results, out);
  return out;
}

// Makes and caches every head's keys and values.
Value attend_to_expanded(const Builder& layer, const LatentStyle& style, const LatentSizes& sizes, Value queries,
                         Value latent) {
  const int key = sizes.own + sizes.shared;
  const int rows = sizes.own + sizes.value;
  const Product all = layer.product("attn_kv_b", sizes.rank, sizes.heads * rows);
  for (const std::string_view name : {"attn_k_b", "attn_v_b"}) layer.ignore(name);
  const Qkv qkv = {queries, layer.value(sizes.heads * key), layer.value(sizes.heads * sizes.value)};
  Linear expand = {latent.slice(0, sizes.rank)};
  for (int head = 0; head < sizes.heads; ++head) {
    expand.projections.push_back(
        {.product = layer.rows_of(all, head * rows, sizes.own), .out = qkv.keys.slice(head * key, sizes.own)});
    expand.projections.push_back({.product = layer.rows_of(all, head * rows + sizes.own, sizes.value),
                                  .out = qkv.values.slice(head * sizes.value, sizes.value)});
  }
  layer.add(std::move(expand));
  for (int head = 0; head < sizes.heads; ++head) {
    layer.add(Elementwise{.in = latent.slice(sizes.rank, sizes.shared),
                          .out = qkv.keys.slice(head * key + sizes.own, sizes.shared)});
  }
  return attend(layer, latent_heads(layer, style, sizes, {sizes.heads, key, sizes.value}), qkv);
}

}  // namespace

Value latent_attention(const Builder& layer, const LatentStyle& style, Value x, std::optional<Norm> norm) {
  const LatentSizes sizes = read_latent_sizes(layer, style);
  const int query_rank =
      layer.keys().size("attention.q_lora_rank", style.select != nullptr ? kHeadWidth : kHeadWidth.or_zero(), 0);
  const int key = sizes.own + sizes.shared;

  Linear inputs = {x, norm};
  const Value latent = layer.project(inputs, "attn_kv_a_mqa", sizes.rank + sizes.shared);
  std::optional<Value> gate;
  if (style.gated) gate = layer.project(inputs, "attn_gate", sizes.heads * sizes.value);
  if (query_rank > 0) {
    const Value compressed = layer.project(inputs, "attn_q_a", query_rank);
    layer.add(std::exchange(inputs, {compressed, latent_norm(layer, style, "attn_q_a_norm", query_rank)}));
  }
  const IndexerInput indexed = {{x, norm}, {inputs.in, inputs.norm}};
  const Product all = layer.product(query_rank > 0 ? "attn_q_b" : "attn_q", inputs.in.width, sizes.heads * key);
  Value own;
  Value queries;
  if (sizes.unsplit) {
    queries = layer.project(inputs, all);
  } else {
    own = layer.value(sizes.heads * sizes.own);
    queries = layer.value(sizes.heads * latent.width);
    for (int head = 0; head < sizes.heads; ++head) {
      inputs.projections.push_back(
          {.product = layer.rows_of(all, head * key, sizes.own), .out = own.slice(head * sizes.own, sizes.own)});
      if (sizes.shared == 0) continue;
      inputs.projections.push_back({.product = layer.rows_of(all, head * key + sizes.own, sizes.shared),
                                    .out = queries.slice(head * latent.width + sizes.rank, sizes.shared)});
    }
  }
  layer.add(std::move(inputs));

  const Value compressed = latent.slice(0, sizes.rank);
  layer.add(Elementwise{
      .in = compressed, .norm = latent_norm(layer, style, "attn_kv_a_norm", sizes.rank), .out = compressed});
  const Value out = sizes.unsplit ? attend_to_expanded(layer, style, sizes, queries, latent)
                                  : attend_to_latent(layer, style, sizes, own, queries, latent, indexed);
  if (gate) layer.add(Elementwise{.in = out, .gate = gate, .gate_activation = {Activation::kSigmoid}, .out = out});
  return out;
}

}  // namespace quern::models
