#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "gguf/reader.h"

namespace quern {

struct WeightsSummary {
  explicit WeightsSummary(const gguf::File& file);

  int64_t parameters = 0;
  int64_t bytes = 0;
  std::map<WeightType, int64_t> bytes_by_type;
  std::string label;  // the file's own name for its mix of types, such as Q4_K_M, or else its main type
};

// "134.52 M", "1.24 B"
std::string count_text(int64_t count);

}  // namespace quern
