#include "program/ops.h"

#include <cstdint>

#include "base/same_math.h"

namespace quern {

int64_t EmbedNgrams::row_of(const Head& head, std::span<const Token> newest_first) const {
  uint64_t hash = newest_first[0] * multipliers[0];
  bool ended = false;
  for (int age = 1; age < head.tokens; ++age) {
    ended = ended || newest_first[age] == boundary;
    hash ^= (ended ? boundary : newest_first[age]) * multipliers[age];
  }
  return head.first_row + static_cast<int64_t>(hash % head.rows);
}

double PositionScale::at(int position) const {
  const int64_t periods = (int64_t{position} + offset) / period;
  if (smooth && periods > 0) return 1 + growth * same_math::log((static_cast<double>(position) + offset) / period);
  return periods == 0 ? 1 : 1 + growth * same_math::log(1.0 + periods);
}

}  // namespace quern
