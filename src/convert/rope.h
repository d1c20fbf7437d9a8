#pragma once

#include "base/json.h"
#include "convert/plan.h"

namespace quern::convert {

// Adds the RoPE settings in `config` to the plan, and returns the context length that they are good for.
int64_t plan_rope(const Json& config, int64_t head_size, Plan& plan, bool may_be_partial = false);

}  // namespace quern::convert
