#pragma once

#include <array>
#include <cstdint>

namespace quern {

// A namespace in the prefix cache, like vLLM's cache salt. Requests of different owners share no state, so neither
// counts nor times tell one what another has asked. All zeros is the anonymous owner.
using Owner = std::array<uint8_t, 16>;

}  // namespace quern
