#pragma once

#include <map>
#include <vector>

#include "formats/tensor.h"

namespace quern {

// For each matrix, the sum of the squares of each of its inputs: an importance matrix in the making.
class InputSums {
 public:
  struct Entry {
    std::vector<double> squares;
    int64_t tokens = 0;
  };

  // `x` has one float for each column.
  void add(const Tensor& matrix, const float* x) {
    Entry& entry = entries_[matrix.data];
    entry.squares.resize(matrix.columns());
    for (size_t i = 0; i < entry.squares.size(); ++i) entry.squares[i] += double{x[i]} * x[i];
    ++entry.tokens;
  }

  // Of the first slice that an op has taken of these rows; null if none has had an input.
  const Entry* find(const Tensor& rows) const {
    const auto found = entries_.lower_bound(rows.data);
    return found != entries_.end() && found->first < rows.data + rows.bytes() ? &found->second : nullptr;
  }

 private:
  std::map<const uint8_t*, Entry> entries_;  // by the matrix's first weight
};

}  // namespace quern
