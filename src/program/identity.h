// What tells one model from another.
#pragma once

#include "program/program.h"

namespace quern {

// Of all that decides a program's results, except for the weights in its matrices and tables. It reads no file.
uint64_t settings_hash(const Program& program);

// The files from which a program's matrices and tables are read. They must outlive this.
class WeightFiles {
 public:
  explicit WeightFiles(const Program& program);

  // Fails if one has been written to since it was opened. Any thread may call it.
  void check_unchanged() const;
  // The same for as long as nobody touches the files, and another for a copy of them.
  uint64_t stamp() const;

  int64_t weight_bytes() const;
  // The same for a copy too. It reads every weight.
  uint64_t weights_hash() const;

 private:
  std::vector<Tensor> tensors_;
  std::vector<const MappedFile*> files_;
};

}  // namespace quern
