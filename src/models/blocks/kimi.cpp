#include "models/blocks/kimi.h"

#include <limits>
#include <utility>

#include "models/blocks/convolution.h"
#include "models/blocks/latent_attention.h"

namespace quern::models {

bool is_delta_attention(const Builder& layer) { return layer.size("attention.head_count_kv", kCount.or_zero()) == 0; }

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

Value kimi_mixer(const Builder& layer, Value x, const Norm& norm, KimiGates gates) {
  return is_delta_attention(layer)
             ? delta_attention(layer, x, norm, gates)
             : latent_attention(layer, {.gated = gates == KimiGates::kFull, .values_in_keys = false}, x, norm);
}

}  // namespace quern::models
