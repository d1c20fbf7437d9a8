// How a sublayer joins the residual stream.
#pragma once

#include "models/builder.h"

namespace quern::models {

// A sublayer reads norm(in). Its result, times `scale`, is added to `sum`, or without one is a new value.
struct Branch {
  Value in;
  std::optional<Norm> norm;
  std::optional<Value> sum;
  float scale = 1;
};

// x += sublayer(norm(x))
inline Branch residual(Value x, const Norm& norm) { return {x, norm, x}; }

// Each returns the value that holds its result.
using Sublayer = Value (*)(const Builder& layer, const Branch& branch);

// Ends a sublayer with the matrix `name`.
Value add_output(const Builder& layer, const Branch& branch, Value hidden, std::string_view name,
                 std::optional<Norm> norm = {});

// x = scale * (x + norm(result)), for a family that normalises a sublayer's result.
void add_normed(const Builder& layer, Value result, std::string_view norm, Value x, float scale = 1);

}  // namespace quern::models
