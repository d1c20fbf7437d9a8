#pragma once

#include "models/blocks/branch.h"

namespace quern::models {

// The Mamba-2 mixer: a convolution, a selective scan with a gate, and a norm for each group of heads.
Value mamba2(const Builder& layer, const Branch& branch);

}  // namespace quern::models
