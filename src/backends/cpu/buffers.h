#pragma once

#include <cstring>

#include "base/os/region.h"
#include "program/buffer_plan.h"

namespace quern::cpu {

// One value's floats, a row for each token.
struct Rows {
  float* data;
  int64_t stride;

  float* operator[](int64_t row) const { return data + row * stride; }
};

// The memory of a program's values.
class Buffers {
 public:
  // Only plans; `allocate` takes the memory.
  Buffers(const Program& program, const Capacity& capacity) : plan_(program, capacity) {}

  int64_t bytes() const { return plan_.floats * sizeof(float); }
  void allocate() { memory_ = Region(bytes(), "activations"); }

  Rows operator[](Value value) const {
    const BufferPlan::Place& place = plan_.places[value.buffer];
    return {memory_.floats() + place.offset + value.offset, place.stride};
  }

  // Moves rows up in the buffers that are still needed at the first stateless op.
  void move_rows(int from, int to, int count) const {
    for (const int buffer : plan_.carried) {
      const Rows rows = (*this)[{buffer}];
      std::memmove(rows[to], rows[from], count * rows.stride * sizeof(float));
    }
  }

 private:
  BufferPlan plan_;
  Region memory_;
};

}  // namespace quern::cpu
