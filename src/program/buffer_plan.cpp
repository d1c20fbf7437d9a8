#include "program/buffer_plan.h"

#include <algorithm>

#include "base/bits.h"

namespace quern {
namespace {

// Whole cache lines, and never a multiple of 1 KB, which would map one column of all rows to a few cache sets.
int64_t stride_for(int width) {
  const int64_t stride = round_up(width, 16);
  return stride % 256 == 0 ? stride + 16 : stride;
}

}  // namespace

BufferPlan::BufferPlan(const Program& program, const Capacity& capacity) : places(program.buffer_widths.size()) {
  std::vector<int> by_birth;
  if (program.input) {
    places[program.input->buffer].first_op = 0;
    by_birth.push_back(program.input->buffer);
  }
  for (int op = 0; op < std::ssize(program.ops); ++op) {
    for (const Value& value : values_of(program.ops[op])) {
      Place& place = places[value.buffer];
      if (place.first_op < 0) {
        place.first_op = op;
        by_birth.push_back(value.buffer);
      }
      place.last_op = op;
    }
  }

  // It is read when the step has ended.
  if (const auto hidden = hidden_for_drafts(program)) places[hidden->buffer].last_op = std::ssize(program.ops) - 1;

  const int first_stateless = first_stateless_op(program);
  std::vector<const Place*> alive;  // in the order of their offsets
  for (const int buffer : by_birth) {
    Place& place = places[buffer];
    const bool all_tokens = place.first_op < first_stateless || (program.input && buffer == program.input->buffer);
    if (all_tokens && place.last_op >= first_stateless) carried.push_back(buffer);
    place.stride = stride_for(program.buffer_widths[buffer]);
    place.size = place.stride * (all_tokens ? capacity.step_tokens : capacity.step_outputs);

    std::erase_if(alive, [&](const Place* other) { return other->last_op < place.first_op; });
    auto next = alive.begin();
    for (; next != alive.end() && (*next)->offset < place.offset + place.size; ++next)
      place.offset = (*next)->offset + (*next)->size;
    alive.insert(next, &place);
    floats = std::max(floats, place.offset + place.size);
  }
}

}  // namespace quern
