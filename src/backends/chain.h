// Shared by the split and pipeline back ends, which run the parts of one program in sequence.
#pragma once

#include <span>

#include "program/backend.h"

namespace quern {

struct PartMemory {
  MemoryNeed need;
  int64_t free = 0;
};

MemoryNeed joint_need(std::span<const PartMemory> parts);
// State grows in all the memories at once, so the one that fills first sets the limit.
int64_t joint_free_memory(std::span<const PartMemory> parts);

// Every part but the last outputs Program::embedding for all tokens, since the next part needs every row.
Capacity with_all_outputs(Capacity capacity);
void request_all_embeddings(Step& step);

}  // namespace quern
