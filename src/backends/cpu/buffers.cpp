#include "backends/cpu/buffers.h"

#include <algorithm>
#include <cstring>

#include "base/bits.h"

namespace quern::cpu {
namespace {

// Whole cache lines, and never a multiple of 1 KB, at which a column of rows would crowd into a few cache sets.
int64_t stride_for(int width) {
  const int64_t stride = round_up(width, 16);
  return stride % 256 == 0 ? stride + 16 : stride;
}

}  // namespace

Buffers::Buffers(const Program& program, const Capacity& capacity) : places_(program.buffer_widths.size()) {
  std::vector<int> by_birth;
  for (int op = 0; op < std::ssize(program.ops); ++op) {
    for (const Value& value : values_of(program.ops[op])) {
      Place& place = places_[value.buffer];
      if (place.first_op < 0) {
        place.first_op = op;
        by_birth.push_back(value.buffer);
      }
      place.last_op = op;
    }
  }

  const int first_stateless = first_stateless_op(program);
  std::vector<const Place*> alive;  // in the order of their offsets
  for (const int buffer : by_birth) {
    Place& place = places_[buffer];
    const bool all_tokens = place.first_op < first_stateless;
    if (all_tokens && place.last_op >= first_stateless) carried_.push_back(buffer);
    place.stride = stride_for(program.buffer_widths[buffer]);
    place.size = place.stride * (all_tokens ? capacity.step_tokens : capacity.step_outputs);

    std::erase_if(alive, [&](const Place* other) { return other->last_op < place.first_op; });
    auto next = alive.begin();
    for (; next != alive.end() && (*next)->offset < place.offset + place.size; ++next)
      place.offset = (*next)->offset + (*next)->size;
    alive.insert(next, &place);
    floats_ = std::max(floats_, place.offset + place.size);
  }
}

void Buffers::move_rows(int from, int to, int count) const {
  for (const int buffer : carried_) {
    const Rows rows = (*this)[{buffer}];
    std::memmove(rows[to], rows[from], count * rows.stride * sizeof(float));
  }
}

}  // namespace quern::cpu
