// Hyper-connections: a model keeps several residual streams, side by side in one value. Each sublayer reads a mixture
// of them, and adds its result to each with a weight of its own.
#pragma once

#include "models/blocks/branch.h"

namespace quern::models {

// The streams, each of which starts as the token's embedding.
Value embed_streams(const Builder& model);
Value mean_of_streams(const Builder& layer, Value streams);
// Each stream after an RMS norm by its own part of the weights `name`.
Value normed_streams(const Builder& layer, Value streams, std::string_view name);

// A weight for a sublayer's result is twice a sigmoid. The sublayer applies this factor, as its Branch::scale.
inline constexpr float kResultWeightRange = 2;
// Adds `result` to each stream, times that stream's weight.
void add_to_streams(const Builder& layer, Value result, Value weights, Value streams);

// DeepSeek's manifold-constrained kind (mHC), in which the streams are also mixed with one another. `name` is `attn` or
// `ffn`. Returns the new streams.
Value add_mhc_sublayer(const Builder& layer, Value streams, std::string_view name, Sublayer sublayer);
// The mixture that the head reads.
Value mhc_output(const Builder& model, Value streams);

}  // namespace quern::models
