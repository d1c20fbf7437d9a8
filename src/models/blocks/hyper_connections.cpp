#include "models/blocks/hyper_connections.h"

#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "models/blocks/ends.h"

namespace quern::models {
namespace {

constexpr Range kStreams = {2, 16};
constexpr Range kSinkhornIterations = {1, 256};

struct WeightPart {
  int count;
  Activation activation;
};

// The consecutive parts of NAME_fn(rms(streams)), each times its entry of NAME_scale, plus NAME_base.
std::vector<Value> project_weights(const Builder& layer, Value streams, std::string_view name,
                                   const std::vector<WeightPart>& parts) {
  int rows = 0;
  for (const WeightPart& part : parts) rows += part.count;
  const Product all = {.weight = layer.matrix(fmt::format("{}_fn", name), streams.width, rows),
                       .bias = layer.vector(fmt::format("{}_base.weight", name), rows)};
  const std::vector<float> scales = layer.floats(fmt::format("{}_scale.weight", name), {std::ssize(parts)});
  Linear linear = {streams, Norm{.epsilon = layer.epsilon()}};
  std::vector<Value> weights;
  int first = 0;
  for (const WeightPart& part : parts) {
    Product product = layer.rows_of(all, first, part.count);
    product.scale = scales[weights.size()];
    product.activation = part.activation;
    weights.push_back(layer.project(linear, std::move(product)));
    first += part.count;
  }
  layer.add(std::move(linear));
  return weights;
}

Value mix(const Builder& layer, Value streams, Value weights, int iterations = 0) {
  const int count = streams.width / layer.width();
  const Value out = layer.value(weights.width / count * layer.width());
  layer.add(MixStreams{.streams = count,
                       .in = streams,
                       .weights = weights,
                       .epsilon = layer.keys().positive("hyper_connection.epsilon"),
                       .iterations = iterations,
                       .out = out});
  return out;
}

}  // namespace

Value embed_streams(const Builder& model) {
  const Value x = embed(model);
  const Value streams = model.value(model.keys().size("hyper_connection.count", kStreams) * x.width);
  model.add(MixStreams{.in = x, .out = streams});
  return streams;
}

Value mean_of_streams(const Builder& layer, Value streams) {
  const Value out = layer.value(layer.width());
  layer.add(MixStreams{.streams = streams.width / out.width, .in = streams, .out = out});
  return out;
}

Value normed_streams(const Builder& layer, Value streams, std::string_view name) {
  Norm norm = layer.rms_norm(name, streams.width);
  norm.per_run = true;
  const Value out = layer.value(streams.width);
  layer.add(Elementwise{.in = streams, .norm = norm, .norm_width = layer.width(), .out = out});
  return out;
}

void add_to_streams(const Builder& layer, Value result, Value weights, Value streams) {
  layer.add(MixStreams{.in = result, .weights = weights, .add = true, .out = streams});
}

Value add_mhc_sublayer(const Builder& layer, Value streams, std::string_view name, Sublayer sublayer) {
  const int count = streams.width / layer.width();
  const WeightPart each = {count, {Activation::kSigmoid}};
  const std::vector<Value> weights =
      project_weights(layer, streams, fmt::format("hc_{}", name), {each, each, {count * count}});
  const Value result = sublayer(layer, {.in = mix(layer, streams, weights[0]),
                                        .norm = layer.rms_norm(fmt::format("{}_norm", name)),
                                        .scale = kResultWeightRange});
  const Value mixed =
      mix(layer, streams, weights[2], layer.keys().size("hyper_connection.sinkhorn_iterations", kSinkhornIterations));
  add_to_streams(layer, result, weights[1], mixed);
  return mixed;
}

Value mhc_output(const Builder& model, Value streams) {
  const WeightPart each = {streams.width / model.width(), {Activation::kSigmoid}};
  return mix(model, streams, project_weights(model, streams, "output_hc", {each})[0]);
}

}  // namespace quern::models
