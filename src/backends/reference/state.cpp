#include "backends/reference/state.h"

#include <limits>

#include "base/error.h"

namespace quern::reference {

State::State(const Program& program, const Capacity& capacity) {
  for (const KvCache& cache : program.caches) {
    caches_.push_back(reserve(cache.windowed ? Pool::kWindowPages : Pool::kPages,
                              int64_t{kPageTokens} * cache.heads * (cache.key_width + cache.value_width)));
  }
  for (const Op& op : program.ops)
    ops_.push_back(reserve(Pool::kSlots, traits_of(op).state.recurrent_size.value_or(0)));
  for (const Pool pool : kPools)
    counts_[static_cast<int>(pool)] = capacity.max_state_blocks(pool, state_block_bytes(pool));
}

State::Part State::reserve(Pool pool, int64_t size) {
  int64_t& total = sizes_[static_cast<int>(pool)];
  total += size;
  return {pool, total - size, size};
}

std::span<double> State::state_block(Pool pool, int32_t id) {
  const auto index = static_cast<int>(pool);
  if (id < 0 || id >= counts_[index]) fail("a step names state block {} of a pool that has {}", id, counts_[index]);
  return state_blocks_[index].try_emplace(id, sizes_[index], std::numeric_limits<double>::quiet_NaN()).first->second;
}

std::span<double> State::cached(int cache, const Span& span, int position) {
  const Part& part = caches_[cache];
  const int32_t page = (part.pool == Pool::kPages ? span.pages : span.window_pages)[position / kPageTokens];
  const int64_t size = part.size / kPageTokens;
  return state_block(part.pool, page).subspan(part.offset + position % kPageTokens * size, size);
}

std::span<double> State::recurrent(size_t op, const Span& span) {
  return state_block(Pool::kSlots, span.slot).subspan(ops_[op].offset, ops_[op].size);
}

}  // namespace quern::reference
