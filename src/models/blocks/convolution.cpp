#include "models/blocks/convolution.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace quern::models {

CausalConv1d read_convolution(const Builder& layer, Value in, int taps,
                              std::initializer_list<std::string_view> kernels) {
  std::vector<float> by_channel;
  for (const std::string_view name : kernels) {
    const std::vector<float> kernel = layer.floats(name, {taps, in.width / std::ssize(kernels)});
    by_channel.insert(by_channel.end(), kernel.begin(), kernel.end());
  }
  std::vector<float> by_tap(by_channel.size());
  for (size_t i = 0; i < by_tap.size(); ++i) by_tap[i] = by_channel[i % in.width * taps + i / in.width];
  return {.in = in, .taps = taps, .weights = layer.add_vector(*kernels.begin(), std::move(by_tap)), .out = in};
}

Value delayed(const Builder& model, Value x) {
  std::vector<float> taps(2 * static_cast<size_t>(x.width));
  std::fill_n(taps.begin(), x.width, 1.0F);
  const Value out = model.value(x.width);
  model.add(CausalConv1d{.in = x, .taps = 2, .weights = model.add_vector("delay", std::move(taps)), .out = out});
  return out;
}

Value short_convolution(const Builder& layer, const Branch& branch) {
  const int width = branch.in.width;
  const int taps = layer.keys().size("shortconv.l_cache", kTaps);
  const Value thirds = layer.linear(branch.in, branch.norm, "shortconv.in_proj", 3 * width);
  CausalConv1d convolve = read_convolution(layer, thirds.slice(2 * width, width), taps, {"shortconv.conv.weight"});
  convolve.in_gate = thirds.slice(0, width);
  convolve.out_gate = thirds.slice(width, width);
  layer.add(convolve);
  return add_output(layer, branch, convolve.out, "shortconv.out_proj");
}

}  // namespace quern::models
