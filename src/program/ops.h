// The operations that models are made of. They are coarse, and what may be fused is declared as one op.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "formats/tensor.h"

namespace quern {

// Activations: `width` floats for each token of a step, whichever sequence it belongs to.
struct Value {
  int buffer = -1;
  int width = 0;
  int offset = 0;  // where in the buffer's rows the floats start

  Value slice(int first, int count) const { return {buffer, count, offset + first}; }
};

// An index into Program::vectors: small weights such as norms and biases, held as floats.
using VectorId = std::optional<int>;

enum class Activation { kNone, kSilu, kGelu };

// weight * x / sqrt(mean(x^2) + epsilon) + bias
struct Norm {
  VectorId weight;
  VectorId bias;
  float epsilon = 0;
  bool center = false;  // subtract the mean first, which makes it a LayerNorm
};

// out = table[token] + positions[position]
struct Embed {
  Tensor table;
  std::optional<Tensor> positions;
  Value out;
};

// out = activation(weight x + bias), times `up` x if there is one; or that added to `out`.
struct Projection {
  Tensor weight;
  VectorId bias;
  Activation activation = Activation::kNone;
  std::optional<Tensor> up;
  VectorId up_bias;
  bool add = false;
  Value out;
};

// Any number of projections of x = norm(in).
struct Linear {
  Value in;
  std::optional<Norm> norm;
  std::vector<Projection> projections;
};

// What is done to each head of the queries or keys, in this order, before they meet.
struct HeadSteps {
  std::optional<Norm> norm;
  std::optional<int> rope;  // an index into Program::ropes
};

// Appends each token's keys and values to its sequence's pages.
struct StoreKv {
  int cache = 0;  // an index into Program::caches
  Value keys;
  Value values;
  HeadSteps key_steps;
};

// Causal attention over a cache. Query head h reads the cache's head h / (heads / cache heads).
struct Attention {
  int cache = 0;
  Value queries;
  HeadSteps query_steps;
  float scale = 1;
  Value out;
};

using Op = std::variant<Embed, Linear, StoreKv, Attention>;

}  // namespace quern
