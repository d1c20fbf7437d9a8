#pragma once

#include <array>
#include <cstdint>

namespace quern {

// Whose a request is. Requests of different owners share no state, so neither counts nor times tell one what another
// has asked. All zeros is everyone who has no name.
using Owner = std::array<uint8_t, 16>;

}  // namespace quern
