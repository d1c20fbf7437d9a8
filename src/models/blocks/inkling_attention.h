// Inkling's attention. It has no RoPE: positions enter by short convolutions and by a bias for each distance.
#pragma once

#include <span>

#include "models/blocks/branch.h"

namespace quern::models {

// x = (x + conv(x)) / sqrt(taps + 1), by the kernel `name`.
void add_residual_convolution(const Builder& layer, Value x, std::string_view name);

// `inputs` holds one for everything, or one each for the queries, the keys and the values.
Value inkling_attention(const Builder& layer, std::span<const Branch> inputs);

}  // namespace quern::models
