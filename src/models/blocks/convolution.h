#pragma once

#include "models/builder.h"

namespace quern::models {

// A convolution of `in`, in place, whose channels are shared evenly among the tensors `kernels`.
CausalConv1d read_convolution(const Builder& layer, Value in, int taps,
                              std::initializer_list<std::string_view> kernels);

}  // namespace quern::models
