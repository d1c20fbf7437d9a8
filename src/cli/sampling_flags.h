#pragma once

#include "cli/flags.h"
#include "engine/sampler.h"

namespace quern::cli {

// Also draws a random seed, which --seed may replace. --seed sets `seed_is_random`, if that is given.
void add_sampling_flags(Flags& flags, SamplingOptions& sampling, bool* seed_is_random = nullptr);

}  // namespace quern::cli
