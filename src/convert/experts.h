// Mixtures of experts, in each of the forms in which checkpoints hold them.
#pragma once

#include "convert/blocks.h"

namespace quern::convert {

struct Experts {
  std::string source;  // within the layer; the experts are in SOURCEexperts
  std::string router = source + "gate";
  int64_t count = 0;
  int64_t size = 0;
  FfnNames names;
  std::string choice_bias;  // within the layer; empty if there is none
};

// Sets the keys. `used` is the setting that says how many experts a token takes.
void set_experts(const Experts& experts, const Json& used, Plan& plan);
// The value of expert_gating_func for a router whose scores go through a sigmoid.
inline constexpr int64_t kSigmoidGating = 2;
// The keys for n_group and topk_group.
void set_expert_groups(const Experts& experts, const Json& config, Plan& plan);

// The router, which reads the layer's width, and the experts, which read `width`.
void add_experts(const Layer& layer, const Experts& experts, int64_t width, Plan& plan);

// One tensor that holds all experts, and for each expert `parts` matrices.
struct JoinedExperts {
  std::string source;
  int parts = 1;
  bool transposed = false;   // stored as [inputs, outputs]
  bool interleaved = false;  // the matrices take turns row by row, and do not follow one another
};
// `shape` is {inputs, outputs, experts}.
void add_joined_experts(const std::string& name, const JoinedExperts& joined, int part, const Shape& shape, Plan& plan);

}  // namespace quern::convert
