// The Mamba-2 mixer.
#pragma once

#include "convert/blocks.h"

namespace quern::convert {

struct Mamba {
  int64_t heads;
  int64_t head_size;
  int64_t groups;
  int64_t state;
  int64_t taps;
  bool convolution_bias;
};

// Sets the keys.
void set_mamba(const Mamba& mamba, const Json& config, Plan& plan);
// `layer.from` names the mixer.
void add_mamba(const Layer& layer, const Mamba& mamba, Plan& plan);

}  // namespace quern::convert
