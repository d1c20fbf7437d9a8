// Where the time of some steps went.
#pragma once

#include <string>
#include <vector>

#include "program/backend.h"

namespace quern::cli {

// One line.
std::string describe(const PeakRates& limits);

// A table with a row for each kind of op, the costliest first, and one for all of them.
std::string describe(const std::vector<OpCost>& profile, const PeakRates& limits);

}  // namespace quern::cli
