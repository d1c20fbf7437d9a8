#pragma once

#include "api/model.h"
#include "cli/flags.h"

namespace quern::cli {

// Also turns on the sources of drafts that need no second model, which are otherwise off.
void add_speculation_flags(Flags& flags, ModelOptions& model);

}  // namespace quern::cli
