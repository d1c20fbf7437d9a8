#include "models/blocks/mamba.h"

#include "base/error.h"
#include "models/blocks/convolution.h"

namespace quern::models {

Value mamba2(const Builder& layer, const Branch& branch) {
  const Keys& keys = layer.keys();
  const int width = keys.size("ssm.inner_size", kWidth);
  const int heads = keys.size("ssm.time_step_rank", kCount);
  const int groups = keys.size("ssm.group_count", kCount);
  const int state = keys.size("ssm.state_size", kHeadWidth);
  if (width % heads != 0) keys.reject("ssm.time_step_rank", fmt::format("it must divide the {} features", width));
  if (heads % groups != 0) keys.reject("ssm.group_count", fmt::format("it must divide the {} heads", heads));

  // The gate, then what is convolved (the values, B and C), then each head's step.
  const int channels = width + 2 * groups * state;
  const Value all = layer.linear(branch.in, branch.norm, "ssm_in", width + channels + heads);
  const Value mixed = all.slice(width, channels);
  CausalConv1d convolve = read_convolution(layer, mixed, keys.size("ssm.conv_kernel", kTaps), {"ssm_conv1d.weight"});
  convolve.bias = layer.vector_if_present("ssm_conv1d.bias", channels);
  convolve.activation = {Activation::kSilu};
  layer.add(convolve);

  const Value out = layer.value(width);
  layer.add(SelectiveScan{.state_width = state,
                          .values = mixed.slice(0, width),
                          .b = mixed.slice(width, groups * state),
                          .c = mixed.slice(width + groups * state, groups * state),
                          .step = all.slice(width + channels, heads),
                          .step_bias = layer.vector("ssm_dt.bias", heads),
                          .rates = layer.vector("ssm_a", heads),
                          .skip = layer.vector("ssm_d", heads),
                          .gate = all.slice(0, width),
                          .out = out});

  const int group_width = width / groups;
  Norm norm = {.weight = layer.add_vector("ssm_norm.weight", layer.floats("ssm_norm.weight", {group_width, groups})),
               .epsilon = layer.epsilon()};
  if (groups == 1) return add_output(layer, branch, out, "ssm_out", norm);
  norm.per_run = true;
  layer.add(Elementwise{.in = out, .norm = norm, .norm_width = group_width, .out = out});
  return add_output(layer, branch, out, "ssm_out");
}

}  // namespace quern::models
