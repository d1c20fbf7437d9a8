// Multi-head latent attention (MLA).
#pragma once

#include "convert/blocks.h"

namespace quern::convert {

struct Mla {
  int64_t heads;
  int64_t query_rank;  // 0 if queries come from one matrix
  int64_t rank;
  int64_t own_key;     // the part of a key that each head makes from the latent vector
  int64_t shared_key;  // the part that all heads share
  int64_t value;
};

// Sets the keys.
Mla plan_mla(const Json& config, Plan& plan);
// `layer.from` names the attention module. With `gated`, it also has a gate on its output.
void add_mla(const Layer& layer, const Mla& mla, bool gated, Plan& plan);

}  // namespace quern::convert
