// Stands in for an importance matrix. A matrix that follows a norm gets inputs multiplied by the norm's weights, so
// those say roughly which of its columns matter.
#pragma once

#include <map>

#include "gguf/writer.h"

namespace quern::quantize {

class ImportanceGuesser {
 public:
  // `tensors` must outlive this.
  explicit ImportanceGuesser(std::span<const gguf::PlannedTensor> tensors);

  // A value for each column, or none if no norm is known to feed `matrix`.
  std::vector<float> guess(const gguf::PlannedTensor& matrix) const;

 private:
  const gguf::PlannedTensor* norm_before(const std::string& name) const;
  const gguf::PlannedTensor* first_of(const std::string& start, std::initializer_list<const char*> names) const;

  std::map<std::string, const gguf::PlannedTensor*> by_name_;
};

}  // namespace quern::quantize
