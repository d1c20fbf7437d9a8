#pragma once

#include "cli/flags/flags.h"
#include "runtime/model.h"

namespace quern::cli {

// Also turns on the sources of drafts that need no second model, which are otherwise off.
void add_speculation_flags(Flags& flags, ModelOptions& model);

}  // namespace quern::cli
