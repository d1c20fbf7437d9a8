#include "models/blocks/attention.h"

#include <cmath>
#include <utility>

#include "base/error.h"

namespace quern::models {
namespace {

// An encoder's keys and values are of no use once their layer is done, so the layers share one cache.
Value attend_both_ways(const Builder& layer, Heads heads, const Qkv& qkv) {
  Program& program = layer.program();
  heads.mask.reach = Attention::Reach::kSpanEnd;
  if (std::exchange(heads.cache.windowed, false)) {
    if (program.window < 2) layer.keys().reject("attention.sliding_window", "it must be at least 2");
    heads.mask.ahead = program.window / 2;
    heads.mask.window = heads.mask.ahead + 1;
  }
  if (program.caches.empty() || program.caches.back() != heads.cache) program.caches.push_back(heads.cache);
  const int cache = static_cast<int>(program.caches.size()) - 1;
  layer.add(StoreKv{cache, qkv.keys, qkv.values, heads.key_transform, heads.value_transform});
  return attend(layer, heads, qkv.queries, cache);
}

}  // namespace

float inverse_root(int width) { return static_cast<float>(1 / std::sqrt(static_cast<double>(width))); }

float read_score_scale(const Builder& layer, float fallback) {
  return layer.keys().factor("attention.scale", fallback);
}

Heads read_heads(const Builder& layer, std::string_view suffix) {
  Heads heads;
  heads.count = layer.size("attention.head_count", kCount);
  heads.cache.heads = layer.size("attention.head_count_kv", kCount, heads.count);
  if (heads.count % heads.cache.heads != 0) {
    layer.keys().reject("attention.head_count_kv", fmt::format("it must divide the {} query heads", heads.count));
  }
  const int even_share = layer.width() / heads.count;
  heads.cache.key_width = layer.size(fmt::format("attention.key_length{}", suffix), kHeadWidth, even_share);
  heads.cache.value_width =
      layer.size(fmt::format("attention.value_length{}", suffix), kHeadWidth, heads.cache.key_width);
  heads.scale = read_score_scale(layer, inverse_root(heads.cache.key_width));
  return heads;
}

void read_qk_norms(const Builder& layer, Heads& heads) {
  heads.query_transform.norm = layer.rms_norm("attn_q_norm", heads.cache.key_width);
  heads.key_transform.norm = layer.rms_norm("attn_k_norm", heads.cache.key_width);
}

std::optional<PositionScale> read_position_scale(const Builder& layer, PositionScale defaults) {
  const float growth = layer.keys().real("attention.temperature_scale", defaults.growth);
  const int period = layer.keys().size("attention.temperature_length", kPositions.or_zero(), 0);
  if (growth == 0) return std::nullopt;
  return PositionScale{growth, period > 0 ? period : defaults.period, defaults.offset};
}

bool is_windowed(const Builder& layer, int default_distance, int default_window, bool first_is_global) {
  constexpr std::string_view kPattern = "attention.sliding_window_pattern";
  layer.program().window = layer.keys().size("attention.sliding_window", kPositions.or_zero(), default_window);
  if (layer.program().window == 0) return false;
  if (layer.keys().is_list(kPattern)) return layer.size(kPattern, {0, 1}) == 1;
  const int distance = layer.keys().size(kPattern, kCount.or_zero(), default_distance);
  return distance == 0 || (layer.index() + (first_is_global ? 0 : 1)) % distance != 0;
}

int store_kv(const Builder& layer, const Heads& heads, Value keys, Value values) {
  const auto cache = static_cast<int>(layer.program().caches.size());
  layer.program().caches.push_back(heads.cache);
  layer.add(StoreKv{cache, keys, values, heads.key_transform, heads.value_transform});
  return cache;
}

Attention attention_op(const Builder& layer, const Heads& heads, Value queries, int cache) {
  return {.cache = cache,
          .queries = queries,
          .query_transform = heads.query_transform,
          .scale = heads.scale,
          .out = layer.value(heads.out_width()),
          .mask = heads.mask,
          .position_scale = heads.position_scale,
          .score_cap = heads.score_cap,
          .sinks = heads.sinks,
          .selection = heads.selection};
}

Value attend(const Builder& layer, const Heads& heads, Value queries, int cache) {
  const Attention op = attention_op(layer, heads, queries, cache);
  layer.add(op);
  return op.out;
}

Value attend(const Builder& layer, const Heads& heads, const Qkv& qkv) {
  if (layer.program().is_encoder()) return attend_both_ways(layer, heads, qkv);
  return attend(layer, heads, qkv.queries, store_kv(layer, heads, qkv.keys, qkv.values));
}

Value self_attention(const Builder& layer, const Heads& heads, Value x, std::optional<Norm> norm) {
  const int queries = heads.query_width();
  const int keys = heads.key_width();
  const int values = heads.value_width();
  Linear inputs = {x, norm};
  const auto project = [&](std::string_view name, int rows) {
    return layer.project(inputs, layer.product(name, x.width, rows, heads.clamp));
  };
  Qkv qkv;
  if (layer.has("attn_qkv.weight")) {
    const Value all = project("attn_qkv", queries + keys + values);
    qkv = {all.slice(0, queries), all.slice(queries, keys), all.slice(queries + keys, values)};
  } else {
    qkv = {project("attn_q", queries), project("attn_k", keys), project("attn_v", values)};
  }
  std::optional<Value> gate;
  if (heads.gate) {
    gate = layer.project(inputs, "attn_gate", layer.rows("attn_gate") == heads.count ? heads.count : heads.out_width());
  }
  layer.add(std::move(inputs));

  if (heads.all_queries_norm)
    layer.add(Elementwise{.in = qkv.queries, .norm = heads.all_queries_norm, .out = qkv.queries});
  if (heads.all_keys_norm) layer.add(Elementwise{.in = qkv.keys, .norm = heads.all_keys_norm, .out = qkv.keys});
  const Value out = attend(layer, heads, qkv);
  if (gate) layer.add(Elementwise{.in = out, .gate = gate, .gate_activation = *heads.gate, .out = out});
  return out;
}

void add_per_head(const Builder& layer, const Product& all, int heads, Value in, Value out) {
  const int columns = in.width / heads;
  const auto rows = static_cast<int>(all.weight.rows() / heads);
  Linear linear = {in};
  for (int head = 0; head < heads; ++head) {
    linear.projections.push_back({.product = layer.rows_of(all, head * rows, rows),
                                  .first_input = head * columns,
                                  .out = out.slice(head * (out.width / heads), rows)});
  }
  layer.add(std::move(linear));
}

}  // namespace quern::models
