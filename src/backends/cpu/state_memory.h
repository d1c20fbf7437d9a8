#pragma once

#include <array>

#include "base/bits.h"
#include "base/os/region.h"
#include "program/backend.h"

namespace quern::cpu {

// Pages and slots. Each op that keeps state claims its part of every state block before `allocate`.
class StateMemory {
 public:
  // Returns the part's offset.
  int64_t claim(Pool pool, int64_t bytes) {
    return std::exchange(of(pool).bytes, of(pool).bytes + round_up(bytes, 64));
  }

  int64_t state_block_bytes(Pool pool) const {
    // One head's part of successive pages would otherwise compete for the same few sets of the L2 cache.
    const bool crowded = of(pool).bytes >= 512 << 10 && of(pool).bytes % (32 << 10) == 0;
    return of(pool).bytes + (crowded ? 16 << 10 : 0);
  }
  uint8_t* state_block(Pool pool, int32_t id) const { return of(pool).memory.data() + id * state_block_bytes(pool); }

  void discard(Pool pool, int32_t first, int32_t end) const {
    of(pool).memory.discard(first * state_block_bytes(pool), (end - first) * state_block_bytes(pool));
  }

  void allocate(const Capacity& capacity) {
    for (const Pool pool : kPools) {
      of(pool).memory =
          Region(state_block_bytes(pool) * capacity.max_state_blocks(pool, state_block_bytes(pool)), "the context");
    }
  }

 private:
  struct Blocks {
    int64_t bytes = 0;
    Region memory;
  };

  Blocks& of(Pool pool) { return pools_[static_cast<size_t>(pool)]; }
  const Blocks& of(Pool pool) const { return pools_[static_cast<size_t>(pool)]; }

  std::array<Blocks, 3> pools_;
};

}  // namespace quern::cpu
