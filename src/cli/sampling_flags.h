#pragma once

#include "cli/flags.h"
#include "engine/sampler.h"

namespace quern::cli {

// Also draws a random seed, which --seed may replace.
void add_sampling_flags(Flags& flags, SamplingOptions& sampling);

}  // namespace quern::cli
