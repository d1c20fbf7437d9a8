#pragma once

#include "models/blocks/branch.h"

namespace quern::models {

// A convolution of `in`, in place, whose channels are shared evenly among the tensors `kernels`.
CausalConv1d read_convolution(const Builder& layer, Value in, int taps,
                              std::initializer_list<std::string_view> kernels);

// The value that x had for the token before. As a convolution's state, it is forked and rolled back with the rest.
Value delayed(const Builder& model, Value x);

// LFM's mixer: out_proj(C * conv(B * X)), where B, C and X are the thirds of in_proj(x).
Value short_convolution(const Builder& layer, const Branch& branch);

}  // namespace quern::models
