#pragma once

#include <memory>

#include "program/backend.h"

namespace quern {

// The plainest way to run a Program, against which the other back ends are tested: one token at a time, weights through
// their scalar decoders, sums in double. Only the cached keys and values are rounded, as the Capacity asks.
std::unique_ptr<Backend> make_reference_backend();

}  // namespace quern
