#pragma once

#include <array>
#include <map>
#include <span>
#include <vector>

#include "program/backend.h"

namespace quern::reference {

// Every page and slot, as plain numbers. What has not been written is NaN, and a state block beyond the Capacity is an
// error, so that a mistake in the engine's bookkeeping shows.
class State {
 public:
  State(const Program& program, const Capacity& capacity);

  int64_t state_block_bytes(Pool pool) const {
    return sizes_[static_cast<int>(pool)] * static_cast<int64_t>(sizeof(double));
  }
  std::span<double> state_block(Pool pool, int32_t id);
  void discard(Pool pool, int32_t id) { state_blocks_[static_cast<int>(pool)].erase(id); }

  // One position's keys of all heads, followed by its values.
  std::span<double> cached(int cache, const Span& span, int position);
  // The state of the recurrent op with this index.
  std::span<double> recurrent(size_t op, const Span& span);

 private:
  struct Part {
    Pool pool = Pool::kSlots;
    int64_t offset = 0;
    int64_t size = 0;
  };

  Part reserve(Pool pool, int64_t size);

  std::array<int, 3> counts_;  // by Pool, as are the next two
  std::array<int64_t, 3> sizes_ = {};
  std::array<std::map<int32_t, std::vector<double>>, 3> state_blocks_;
  std::vector<Part> caches_;
  std::vector<Part> ops_;
};

}  // namespace quern::reference
