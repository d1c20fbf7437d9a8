#include "models/blocks/branch.h"

namespace quern::models {

Value add_output(const Builder& layer, const Branch& branch, Value hidden, std::string_view name,
                 std::optional<Norm> norm) {
  const Product product = layer.scaled(layer.product(name, hidden.width, layer.width()), branch.scale);
  const Value out = branch.sum ? *branch.sum : layer.value(layer.width());
  layer.add(Linear{hidden, norm, {{.product = product, .add = branch.sum.has_value(), .out = out}}});
  return out;
}

void add_normed(const Builder& layer, Value result, std::string_view norm, Value x, float scale) {
  layer.add(Elementwise{.in = result, .norm = layer.rms_norm(norm), .plus = x, .scale = scale, .out = x});
}

}  // namespace quern::models
