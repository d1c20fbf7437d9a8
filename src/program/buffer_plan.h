#pragma once

#include <vector>

#include "program/backend.h"

namespace quern {

// Where a program's values lie in one array of floats. Buffers that are never alive together share their place.
struct BufferPlan {
  struct Place {
    int64_t offset = 0;
    int64_t size = 0;
    int64_t stride = 0;
    int first_op = -1;
    int last_op = -1;
  };

  BufferPlan(const Program& program, const Capacity& capacity);

  std::vector<Place> places;  // one for each buffer
  std::vector<int> carried;   // buffers of all tokens that are still needed at the first stateless op
  int64_t floats = 0;
};

}  // namespace quern
