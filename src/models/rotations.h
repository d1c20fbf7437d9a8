#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "gguf/reader.h"
#include "models/keys.h"
#include "program/program.h"

namespace quern::models {

// The keys `prism.hadamard.*`, which list the matrices whose rows were turned by a Hadamard transform to make them
// easier to quantize. Such a matrix gives the right product only for an input that is turned the same way.
class Rotations {
 public:
  explicit Rotations(const gguf::File& file);

  // The rotation of the matrix, if it has one. The caller must apply it.
  std::optional<Rotation> take(const Tensor& matrix, const Keys& keys, Program& program);

  bool was_read(std::string_view key) const;
  // Whether the tensor is rotated and nothing has taken its rotation.
  bool is_left(const Tensor& tensor) const;

 private:
  struct Signs {
    std::vector<float> values;
    VectorId id;  // once they are in the program
  };

  void read_signs(const gguf::Metadata& metadata);

  int block_ = 0;
  bool regroups_heads_ = false;
  std::map<std::string, bool> taken_;  // by tensor name
  std::map<int64_t, Signs> signs_;     // by width; empty if all signs are 1
};

}  // namespace quern::models
