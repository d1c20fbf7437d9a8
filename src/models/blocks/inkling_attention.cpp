#include "models/blocks/inkling_attention.h"

#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "models/blocks/attention.h"
#include "models/blocks/convolution.h"

namespace quern::models {
namespace {

int read_taps(const Builder& layer) { return layer.keys().size("shortconv.l_cache", kTaps); }

// The residual and the scale become part of the weights.
CausalConv1d read_residual_convolution(const Builder& layer, Value x, std::string_view name, float scale) {
  const CausalConv1d op = read_convolution(layer, x, read_taps(layer), {fmt::format("{}.weight", name)});
  std::vector<float>& weights = layer.program().vectors[*op.weights].values;
  for (float& weight : std::span(weights).last(x.width)) weight += 1;
  for (float& weight : weights) weight *= scale;
  return op;
}

// Gives `linear` the keys or the values as an output, and returns their convolution. In a global layer, the input also
// gives each head taps of its own.
CausalConv1d project_convolved(const Builder& layer, Linear& linear, const KvCache& cache, const std::string& name,
                               int head_width) {
  const int taps = read_taps(layer);
  const float scale = inverse_root((cache.windowed ? taps : 2 * taps) + 1);
  const Value out = layer.project(linear, name, cache.heads * head_width);
  CausalConv1d op = read_residual_convolution(layer, out, name + "_conv", scale);
  if (!cache.windowed) {
    const Product more = layer.product(name + "_conv_proj", linear.in.width, cache.heads * taps);
    op.token_weights = layer.project(linear, layer.scaled(more, scale));
  }
  return op;
}

Norm read_clip(const Builder& layer, std::string_view key) {
  return {.epsilon = 1e-6F, .max_length = layer.keys().positive(key)};
}

Norm with_head_weights(const Builder& layer, Norm norm, std::string_view name, int width, int heads) {
  norm.weight = layer.add_vector(name, layer.floats(name, {width, heads}));
  norm.per_run = true;
  return norm;
}

Heads read_layer_heads(const Builder& layer) {
  const Keys& keys = layer.keys();
  const bool windowed = is_windowed(layer);
  Heads heads = read_heads(layer, windowed && keys.has("attention.key_length_swa") ? "_swa" : "");
  heads.cache.windowed = windowed;
  const Norm clip = read_clip(layer, "attention.qk_clip");
  heads.query_transform.norm = with_head_weights(layer, clip, "attn_q_clip.weight", heads.cache.key_width, heads.count);
  heads.key_transform.norm = clip;
  heads.value_transform.norm = Norm{.epsilon = layer.epsilon()};
  const PositionScale growth = {.growth = keys.real("attention.log_scale_alpha"),
                                .period = keys.size("attention.log_scale_floor", kPositions),
                                .offset = 1,
                                .smooth = true};
  if (!windowed) heads.position_scale = growth;
  return heads;
}

// Clips the features in place. The file has a row of the table for each distance.
DistanceBias add_distance_bias(const Builder& layer, const Heads& heads, Value features) {
  const int width = features.width / heads.count;
  const Norm clip =
      with_head_weights(layer, read_clip(layer, "attention.relative_clip"), "attn_rel_clip.weight", width, heads.count);
  layer.add(Elementwise{.in = features, .norm = clip, .norm_width = width, .out = features});

  constexpr std::string_view kName = "attn_rel_bias.weight";
  const int global_extent = layer.keys().size("attention.relative_extent", kPositions);
  const int extent = heads.cache.windowed ? layer.program().window : global_extent;
  const std::vector<float> by_distance = layer.floats(kName, {width, extent});
  std::vector<float> table(by_distance.size());
  for (size_t i = 0; i < table.size(); ++i) table[i] = by_distance[(extent - 1 - i % extent) * width + i / extent];
  return {features, layer.add_vector(kName, std::move(table)), extent};
}

}  // namespace

void add_residual_convolution(const Builder& layer, Value x, std::string_view name) {
  layer.add(read_residual_convolution(layer, x, name, inverse_root(read_taps(layer) + 1)));
}

Value inkling_attention(const Builder& layer, std::span<const Branch> inputs) {
  const Heads heads = read_layer_heads(layer);
  std::vector<Linear> linears;
  linears.reserve(inputs.size());
  for (const Branch& input : inputs) linears.push_back({input.in, input.norm});
  Linear& first = linears.front();
  const Value queries = layer.project(first, "attn_q", heads.query_width());
  const Value features =
      layer.project(first, "attn_rel", heads.count * layer.keys().size("attention.relative_length", kHeadWidth));
  const Value sinks = layer.project(first, "attn_sink_proj", heads.count);
  const Value gates = layer.project(first, "attn_gate", heads.out_width());
  const KvCache& cache = heads.cache;
  const CausalConv1d keys = project_convolved(layer, linears[1 % linears.size()], cache, "attn_k", cache.key_width);
  const CausalConv1d values = project_convolved(layer, linears.back(), cache, "attn_v", cache.value_width);
  for (Linear& linear : linears) layer.add(std::move(linear));
  layer.add(keys);
  layer.add(values);

  Attention op = attention_op(layer, heads, queries, store_kv(layer, heads, keys.out, values.out));
  op.token_sinks = sinks;
  op.distance_bias = add_distance_bias(layer, heads, features);
  layer.add(op);
  layer.add(Elementwise{.in = op.out, .gate = gates, .gate_activation = {Activation::kSigmoid}, .out = op.out});
  const Value result = layer.linear(op.out, {}, "attn_output", layer.width());
  add_residual_convolution(layer, result, "attn_post_conv");
  return result;
}

}  // namespace quern::models
