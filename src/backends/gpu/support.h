// What programs can ask for that the GPU's kernels cannot do.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "program/backend.h"

namespace quern::gpu {

// For each op, a feature that keeps it off the GPU, or nothing. The ops that use a cache are on it together or not at
// all.
std::vector<std::string> missing_by_op(const Program& program, const Capacity& capacity);
// Each of those features once.
std::set<std::string> missing_features(const Program& program, const Capacity& capacity);

// Whether an op is one of those that a GPU is wanted for. Without them it would only slow the CPU down.
bool is_dense(const Op& op);
bool lacks_dense_ops(const Program& program);

}  // namespace quern::gpu
