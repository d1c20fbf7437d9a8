#pragma once

#include <array>

#include "base/bits.h"
#include "base/region.h"
#include "program/backend.h"

namespace quern::cpu {

// Pages and slots. Each op that keeps state claims its part of every piece before `allocate`.
class StateMemory {
 public:
  // Returns the part's offset.
  int64_t claim(Pool pool, int64_t bytes) {
    return std::exchange(of(pool).bytes, of(pool).bytes + round_up(bytes, 64));
  }

  int64_t piece_bytes(Pool pool) const { return of(pool).bytes; }
  uint8_t* piece(Pool pool, int32_t id) const { return of(pool).memory.data() + id * of(pool).stride; }

  void allocate(const Capacity& capacity) {
    for (const auto& [pool, count] : {std::pair{Pool::kPages, capacity.pages},
                                      {Pool::kWindowPages, capacity.window_pages},
                                      {Pool::kSlots, capacity.slots}}) {
      Pieces& pieces = of(pool);
      // One head's part of successive pages would otherwise compete for the same few sets of the second-level cache.
      const bool crowded = pieces.bytes >= 512 << 10 && pieces.bytes % (32 << 10) == 0;
      pieces.stride = pieces.bytes + (crowded ? 16 << 10 : 0);
      pieces.memory = Region(pieces.stride * count, "the context");
    }
  }

 private:
  struct Pieces {
    int64_t bytes = 0;
    int64_t stride = 0;
    Region memory;
  };

  Pieces& of(Pool pool) { return pools_[static_cast<size_t>(pool)]; }
  const Pieces& of(Pool pool) const { return pools_[static_cast<size_t>(pool)]; }

  std::array<Pieces, 3> pools_;
};

}  // namespace quern::cpu
