#pragma once

#include "cli/flags/flags.h"

namespace quern::cli {

// Accepts llama.cpp's flags that have no meaning here. A flag of the same name that was added earlier takes precedence.
void add_ignored_flags(Flags& flags);

}  // namespace quern::cli
