#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace quern {

// A namespace in the prefix cache, like vLLM's cache salt. Requests of different owners share no state, so neither
// counts nor times tell one what another has asked. All zeros is the anonymous owner.
using Owner = std::array<uint8_t, 16>;

// State depends on the scales of the LoRA adapters, so each set of scales has a namespace of its own within `owner`.
Owner with_adapters(Owner owner, std::span<const float> scales);

}  // namespace quern
