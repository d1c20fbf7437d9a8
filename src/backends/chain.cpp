#include "backends/chain.h"

#include <algorithm>

namespace quern {

MemoryNeed joint_need(std::span<const PartMemory> parts) {
  MemoryNeed sum;
  for (const PartMemory& part : parts) {
    sum.weights += part.need.weights;
    sum.buffers += part.need.buffers;
    sum.page += part.need.page;
    sum.window_page += part.need.window_page;
    sum.slot += part.need.slot;
  }
  return sum;
}

int64_t joint_free_memory(std::span<const PartMemory> parts) {
  const MemoryNeed sum = joint_need(parts);
  double room = 0x1p60;
  for (const auto& [need, free] : parts) {
    double share = 0x1p-10;
    for (const Pool pool : kPools)
      share = std::max(share, need.state_block(pool) / std::max<double>(sum.state_block(pool), 1));
    room = std::min(room, (free - need.weights - need.buffers) / share);
  }
  return sum.weights + sum.buffers + static_cast<int64_t>(room);
}

Capacity with_all_outputs(Capacity capacity) {
  capacity.step_outputs = capacity.step_tokens;
  return capacity;
}

void request_all_embeddings(Step& step) {
  step.embeddings = true;
  step.top_k = 0;
  for (Span& span : step.spans) span.outputs = span.tokens;
}

}  // namespace quern
