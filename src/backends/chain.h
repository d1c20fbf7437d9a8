// What back ends have in common that each run a part of one program, one after the other.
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

// Every part but the last hands on each token's row of Program::embedding, wanted or not.
Capacity handing_on(Capacity capacity);
void make_hand_on(Step& step);

}  // namespace quern
