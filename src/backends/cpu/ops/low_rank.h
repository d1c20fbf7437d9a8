// The LoRA adapters of one op's products. Neighbouring spans with the same scales form a group, and each group goes
// through each of its adapters in two small matmuls, whose result the op's own matmul then adds.
#pragma once

#include <list>

#include "backends/cpu/workspace.h"

namespace quern::cpu {

class LowRankProducts {
 public:
  explicit LowRankProducts(Workspace& workspace) : work_(workspace) {}

  // `inputs` holds x as the first matrix of each of the product's adapters reads it. The op never has more than
  // `max_rows` tokens. Returns the product's MatmulOperand::addends.
  const float* const* add(const Product& product, std::span<const Input* const> inputs, int max_rows, Offsets& shared);
  WorkDone run();

 private:
  struct Change {
    const LowRank& source;
    MatmulOperand a;
    const PackedMatrix* b;
    Input hidden;  // a x, for the second matmul
    int64_t floats_offset;
    int64_t hidden_offset;
  };
  struct Target {
    std::vector<Change> changes;
    int64_t stride;
    int64_t offset;
    std::vector<const float*> addends;
  };

  void add_jobs(Target& target, const Span& span, int first_row, int rows);

  Workspace& work_;
  std::list<Target> targets_;
  std::vector<Job> first_jobs_;
  std::vector<const Input*> hiddens_;  // for each of those
  // Round n has each row's nth adapter, so no two of its jobs write the same sums, and the order of the sum is fixed.
  std::vector<std::vector<Job>> rounds_;
};

}  // namespace quern::cpu
