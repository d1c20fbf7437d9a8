#pragma once

#include <vector>

#include "base/region.h"
#include "program/backend.h"

namespace quern::cpu {

// One value's floats, a row for each token.
struct Rows {
  float* data;
  int64_t stride;

  float* operator[](int64_t row) const { return data + row * stride; }
};

// The memory of a program's values. Buffers that are never alive together share it.
class Buffers {
 public:
  // Only plans; `allocate` takes the memory.
  Buffers(const Program& program, const Capacity& capacity);

  int64_t bytes() const { return floats_ * sizeof(float); }
  void allocate() { memory_ = Region(bytes(), "activations"); }

  Rows operator[](Value value) const {
    const Place& place = places_[value.buffer];
    return {memory_.floats() + place.offset + value.offset, place.stride};
  }

  // Moves rows up in the buffers that are still needed at the first stateless op.
  void move_rows(int from, int to, int count) const;

 private:
  struct Place {
    int64_t offset = 0;
    int64_t size = 0;
    int64_t stride = 0;
    int first_op = -1;
    int last_op = -1;
  };

  std::vector<Place> places_;
  std::vector<int> carried_;
  int64_t floats_ = 0;
  Region memory_;
};

}  // namespace quern::cpu
