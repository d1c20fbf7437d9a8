#pragma once

#include "base/json.h"
#include "convert/plan.h"

namespace quern::convert {

// Once a family has made its plan, fails if the language model's `config` or the weights hold something that it did not
// read and that could change the result.
void refuse_unused(const Json& config, Plan& plan);
void refuse_unused_tensors(const Plan& plan);

}  // namespace quern::convert
