// Hashes that identify a model, for saved caches and MPI ranks.
#pragma once

#include "program/program.h"

namespace quern {

// Hashes everything that affects a program's results except the weights in its matrices and tables. It reads no file.
uint64_t settings_hash(const Program& program);

// The files from which a program's matrices and tables are read. They must outlive this.
class WeightFiles {
 public:
  explicit WeightFiles(const Program& program);

  // Fails if one has been written to since it was opened. Any thread may call it.
  void check_unchanged() const;
  // A hash of the files' inodes, sizes and times. A copy of the files has another.
  uint64_t stamp() const;

  int64_t weight_bytes() const;
  // A hash of the contents, so a copy has the same one. It reads every weight.
  uint64_t weights_hash() const;

 private:
  std::vector<Tensor> tensors_;
  std::vector<const MappedFile*> files_;
};

}  // namespace quern
