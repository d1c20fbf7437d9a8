#include "models/blocks/delta_net.h"

#include <initializer_list>

#include "base/error.h"
#include "models/blocks/convolution.h"

namespace quern::models {
namespace {

struct Inputs {
  Value qkv;
  Value out_gate;
  Value beta;
  Value decay_gate;
};

// The matrix `name` holds, for each key head in turn, that head's share of each of `parts`.
void project_by_key_head(const Builder& layer, Linear& linear, std::string_view name, int key_heads,
                         std::initializer_list<Value> parts) {
  int rows = 0;
  for (const Value& part : parts) rows += part.width;
  const Product all = layer.product(name, linear.in.width, rows);
  int first = 0;
  for (int head = 0; head < key_heads; ++head) {
    for (const Value& part : parts) {
      const int share = part.width / key_heads;
      linear.projections.push_back(
          {.product = layer.rows_of(all, first, share), .out = part.slice(head * share, share)});
      first += share;
    }
  }
}

Inputs project_inputs(const Builder& layer, const Branch& branch, ValueHeads order, int key_heads, int value_heads,
                      int head_width) {
  const int keys = key_heads * head_width;
  const int values = value_heads * head_width;
  const int width = branch.in.width;
  Linear linear = {branch.in, branch.norm};
  Inputs in;
  if (order == ValueHeads::kGrouped && layer.has("ssm_in.weight")) {  // as early files have it
    in.qkv = layer.value(2 * keys + values);
    in.out_gate = layer.value(values);
    project_by_key_head(layer, linear, "ssm_in", key_heads,
                        {in.qkv.slice(0, keys), in.qkv.slice(keys, keys), in.qkv.slice(2 * keys, values), in.out_gate});
  } else {
    const std::vector<Product> wide =
        layer.stacked("attn_qkv_gate", width, {{"attn_qkv", 2 * keys + values}, {"attn_gate", values}});
    in.qkv = layer.project(linear, wide[0]);
    in.out_gate = layer.project(linear, wide[1]);
  }
  if (order == ValueHeads::kGrouped) {
    in.beta = layer.value(value_heads);
    in.decay_gate = layer.value(value_heads);
    project_by_key_head(layer, linear, "ssm_ba", key_heads, {in.beta, in.decay_gate});
  } else {
    const std::vector<Product> narrow =
        layer.stacked("ssm_beta_alpha", width, {{"ssm_beta", value_heads}, {"ssm_alpha", value_heads}});
    in.beta = layer.project(linear, narrow[0]);
    in.decay_gate = layer.project(linear, narrow[1]);
  }
  layer.add(std::move(linear));
  return in;
}

}  // namespace

bool is_delta_net(const Builder& layer) {
  const Keys& keys = layer.keys();
  if (keys.has("attention.recurrent_layers")) return layer.size("attention.recurrent_layers", {0, 1}) == 1;
  // Ollama marks these layers by giving them no key heads.
  if (layer.size("attention.head_count_kv", kCount.or_zero(), 1) == 0) return true;
  if (keys.is_list("attention.head_count_kv") && !keys.has("full_attention_interval")) {
    return layer.has("ssm_out.weight");
  }
  return (layer.index() + 1) % keys.size("full_attention_interval", kCount, 4) != 0;
}

Value delta_net(const Builder& layer, const Branch& branch, ValueHeads order, Activation out_gate) {
  const Keys& keys = layer.keys();
  const int head_width = keys.size("ssm.state_size", kHeadWidth);
  const int key_heads = keys.size("ssm.group_count", kCount);
  const int value_heads = keys.size("ssm.time_step_rank", kCount);
  if (value_heads % key_heads != 0) {
    keys.reject("ssm.group_count", fmt::format("it must divide the {} value heads", value_heads));
  }
  const int key_width = key_heads * head_width;
  const Inputs in = project_inputs(layer, branch, order, key_heads, value_heads, head_width);

  CausalConv1d convolve = read_convolution(layer, in.qkv, keys.size("ssm.conv_kernel", kTaps), {"ssm_conv1d.weight"});
  convolve.activation = {Activation::kSilu};
  layer.add(convolve);

  const Value out = layer.value(in.out_gate.width);
  layer.add(DeltaRule{.head_width = head_width,
                      .queries = in.qkv.slice(0, key_width),
                      .keys = in.qkv.slice(key_width, key_width),
                      .values = in.qkv.slice(2 * key_width, out.width),
                      .beta = in.beta,
                      .gate = in.decay_gate,
                      .gate_bias = layer.vector(layer.has("ssm_dt") ? "ssm_dt" : "ssm_dt.bias", value_heads),
                      .rates = layer.vector("ssm_a", value_heads),
                      .out = out,
                      .grouped_heads = order == ValueHeads::kGrouped});
  layer.add(Elementwise{.in = out,
                        .norm = layer.rms_norm("ssm_norm", head_width),
                        .norm_width = head_width,
                        .gate = in.out_gate,
                        .gate_activation = out_gate,
                        .out = out});
  return add_output(layer, branch, out, "ssm_out");
}

}  // namespace quern::models
