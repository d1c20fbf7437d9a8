#include "models/blocks/kimi.h"

#include <limits>
#include <utility>

#include "models/blocks/attention.h"
#include "models/blocks/convolution.h"

namespace quern::models {
namespace {

// The delta rule with a decay for each key feature.
Value delta_attention(const Builder& layer, Value x, const Norm& norm, KimiGates gates) {
  const Keys& keys = layer.keys();
  const int heads = layer.size("attention.head_count", kCount);
  const int head_width = keys.size("kda.head_dim", kHeadWidth);
  const int width = heads * head_width;
  const bool low_rank = gates == KimiGates::kLowRank;

  Linear inputs = {x, norm};
  const Value qkv = layer.value(3 * width);
  DeltaRule rule = {head_width, qkv.slice(0, width), qkv.slice(width, width), qkv.slice(2 * width, width)};
  const std::vector<Product> products =
      layer.stacked("attn_qkv", x.width, {{"attn_q", width}, {"attn_k", width}, {"attn_v", width}});
  inputs.projections = {{.product = products[0], .out = rule.queries},
                        {.product = products[1], .out = rule.keys},
                        {.product = products[2], .out = rule.values}};
  rule.beta = layer.project(inputs, "ssm_beta", heads);
  const Value decay_input = layer.project(inputs, "ssm_f_a", head_width);
  Value out_gate = low_rank ? layer.project(inputs, "ssm_g_a", head_width) : layer.project(inputs, "ssm_g", width);
  layer.add(std::move(inputs));

  CausalConv1d convolve = read_convolution(layer, qkv, keys.size("ssm.conv_kernel", kTaps),
                                           {"ssm_conv1d_q.weight", "ssm_conv1d_k.weight", "ssm_conv1d_v.weight"});
  convolve.activation = {Activation::kSilu};
  layer.add(convolve);

  rule.gate = layer.linear(decay_input, {}, "ssm_f_b", width);
  rule.gate_bias = layer.vector("ssm_dt.bias", width);
  rule.rates = layer.vector("ssm_a", heads);
  constexpr double kNoBound = -std::numeric_limits<double>::infinity();
  if (keys.has("kda.gate_lower_bound") && !keys.holds("kda.gate_lower_bound", kNoBound)) {
    rule.floor = keys.real("kda.gate_lower_bound");
    if (*rule.floor >= 0) keys.reject("kda.gate_lower_bound", "it must be below 0");
  }
  rule.out = layer.value(width);
  layer.add(rule);

  if (low_rank) out_gate = layer.linear(out_gate, {}, "ssm_g_b", width);
  layer.add(Elementwise{.in = rule.out,
                        .norm = layer.rms_norm("ssm_norm", head_width),
                        .norm_width = head_width,
                        .gate = out_gate,
                        .gate_activation = {Activation::kSigmoid},
                        .out = rule.out});
  return rule.out;
}

struct LatentSizes {
  int heads;
  int rank;    // of the latent vector from which each head makes its keys and values
  int own;     // key features that a head makes from it
  int shared;  // key features that all heads take as they are
  int value;
};

LatentSizes read_latent_sizes(const Builder& layer) {
  const Keys& keys = layer.keys();
  const int key = keys.size("attention.key_length_mla", kHeadWidth);
  const int shared = keys.size("rope.dimension_count", {1, key - 1});
  return {layer.size("attention.head_count", kCount), keys.size("attention.kv_lora_rank", kHeadWidth), key - shared,
          shared, keys.size("attention.value_length_mla", kHeadWidth)};
}

// The models' own code gives these norms its default epsilon, and not the one in config.json.
Norm latent_norm(const Builder& layer, std::string_view name, int width) {
  Norm norm = layer.rms_norm(name, width);
  norm.epsilon = 1e-6F;
  return norm;
}

// Multiplies each head's part of `in` by that head's matrix. Its product goes to the start of its part of `out`.
void add_per_head(const Builder& layer, std::string_view name, int heads, Value in, int rows, Value out) {
  const int columns = in.width / heads;
  const Product all = {layer.tensor(name, {columns, rows, heads, 1})};
  Linear linear = {in};
  for (int head = 0; head < heads; ++head) {
    linear.projections.push_back({.product = layer.rows_of(all, head * rows, rows),
                                  .first_input = head * columns,
                                  .out = out.slice(head * (out.width / heads), rows)});
  }
  layer.add(std::move(linear));
}

// MLA with absorbed weights: the heads' key matrices are applied to the queries and their value matrices to the
// results, so the cache holds one latent head for all of them.
Value attend_to_latent(const Builder& layer, const LatentSizes& sizes, Value own, Value queries, Value latent) {
  const Heads heads = {.count = sizes.heads,
                       .cache = {1, latent.width, sizes.rank},
                       .scale = read_score_scale(layer, inverse_root(sizes.own + sizes.shared))};
  const int cache = store_kv(layer, heads, latent, latent.slice(0, sizes.rank));
  layer.ignore("attn_kv_b");  // the two matrices below, before they were split
  add_per_head(layer, "attn_k_b.weight", sizes.heads, own, sizes.rank, queries);
  const Value out = layer.value(sizes.heads * sizes.value);
  add_per_head(layer, "attn_v_b.weight", sizes.heads, attend(layer, heads, queries, cache), sizes.value, out);
  return out;
}

Value latent_attention(const Builder& layer, Value x, const Norm& norm, KimiGates gates) {
  const LatentSizes sizes = read_latent_sizes(layer);
  const int query_rank = layer.keys().size("attention.q_lora_rank", kHeadWidth.or_zero(), 0);
  const int key = sizes.own + sizes.shared;

  Linear inputs = {x, norm};
  const Value latent = layer.project(inputs, "attn_kv_a_mqa", sizes.rank + sizes.shared);
  std::optional<Value> gate;
  if (gates == KimiGates::kFull) gate = layer.project(inputs, "attn_gate", sizes.heads * sizes.value);
  if (query_rank > 0) {
    const Value compressed = layer.project(inputs, "attn_q_a", query_rank);
    layer.add(std::exchange(inputs, {compressed, latent_norm(layer, "attn_q_a_norm", query_rank)}));
  }
  const Product all = layer.product(query_rank > 0 ? "attn_q_b" : "attn_q", inputs.in.width, sizes.heads * key);
  const Value own = layer.value(sizes.heads * sizes.own);
  const Value queries = layer.value(sizes.heads * latent.width);
  for (int head = 0; head < sizes.heads; ++head) {
    inputs.projections.push_back(
        {.product = layer.rows_of(all, head * key, sizes.own), .out = own.slice(head * sizes.own, sizes.own)});
    inputs.projections.push_back({.product = layer.rows_of(all, head * key + sizes.own, sizes.shared),
                                  .out = queries.slice(head * latent.width + sizes.rank, sizes.shared)});
  }
  layer.add(std::move(inputs));

  const Value compressed = latent.slice(0, sizes.rank);
  layer.add(Elementwise{.in = compressed, .norm = latent_norm(layer, "attn_kv_a_norm", sizes.rank), .out = compressed});
  const Value out = attend_to_latent(layer, sizes, own, queries, latent);
  if (gate) layer.add(Elementwise{.in = out, .gate = gate, .gate_activation = {Activation::kSigmoid}, .out = out});
  return out;
}

}  // namespace

Value kimi_mixer(const Builder& layer, Value x, const Norm& norm, KimiGates gates) {
  const bool is_delta = layer.size("attention.head_count_kv", kCount.or_zero()) == 0;
  return is_delta ? delta_attention(layer, x, norm, gates) : latent_attention(layer, x, norm, gates);
}

int shared_expert_width(const Builder& layer, int expert_width) {
  return expert_width * layer.keys().size("expert_shared_count", {1, kWidth.high / expert_width}, 1);
}

}  // namespace quern::models
