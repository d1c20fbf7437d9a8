#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "base/os/mapped_file.h"
#include "formats/weight_type.h"

namespace quern {

// Sizes with the fastest index first, padded with ones. A matrix is {columns, rows, 1, 1}.
using Shape = std::array<int64_t, 4>;

// Stored weights. A view: the bytes belong to a file or to whoever made the tensor.
struct Tensor {
  std::string name;
  WeightType type = WeightType::kF32;
  Shape shape = {1, 1, 1, 1};
  const uint8_t* data = nullptr;
  const MappedFile* file = nullptr;  // set if `data` lies in a mapped file

  int64_t columns() const { return shape[0]; }
  int64_t rows() const { return shape[1] * shape[2] * shape[3]; }
  int64_t weights() const { return columns() * rows(); }
  int64_t row_bytes() const { return type_info(type).bytes(columns()); }
  int64_t bytes() const { return row_bytes() * rows(); }
  const uint8_t* row(int64_t index) const { return data + index * row_bytes(); }

  Tensor slice_rows(int64_t first, int64_t count) const {
    return {name, type, {columns(), count, 1, 1}, row(first), file};
  }

  // Takes the bytes out of this process's resident memory, if they lie in a file. They stay readable.
  void release() const {
    if (file != nullptr) file->release({data, static_cast<size_t>(bytes())});
  }
};

// The number of sizes left when trailing ones are dropped; at least 1.
inline int rank(const Shape& shape) {
  int sizes = 4;
  while (sizes > 1 && shape[sizes - 1] == 1) --sizes;
  return sizes;
}

// "[2048, 8192]"
inline std::string to_string(const Shape& shape) {
  std::string text = "[" + std::to_string(shape[0]);
  for (int i = 1; i < rank(shape); ++i) text += ", " + std::to_string(shape[i]);
  return text + "]";
}

}  // namespace quern
