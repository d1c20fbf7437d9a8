// All that kernels learn of a step, written on the host and sent before the step's graph is replayed.
#pragma once

#include "backends/gpu/plan.h"

namespace quern::gpu {

class StepTables {
 public:
  // Of the device's memory.
  static int64_t bytes(const Capacity& capacity);

  StepTables(Device& device, const Plan& plan, ThreadPool& pool);

  // `pieces` has an entry for each pool. Only ops from `first_op` on will run.
  void send(const Step& step, std::span<Pieces> pieces, size_t first_op);

  // Of the step that was sent: all its tokens, or those whose logits are wanted.
  int rows(bool wanted) const { return host_.counts[wanted ? 1 : 0]; }
  Bucket bucket(bool wanted) const;
  const int* likeliest() const { return device_side_.counts + 2; }

 private:
  // The same arrays on both sides. The page tables come last, so that only their used part is sent.
  struct Arrays {
    Arrays(const Capacity& capacity, Arena& arena);

    int* counts;  // of all rows and of wanted ones, and Step::likeliest
    RowInfo* rows[2];
    SpanInfo* spans;
    SnapshotInfo* snapshots;
    uint8_t** pages;
  };

  static Arrays arrays_in(const Memory& memory, const Capacity& capacity);
  void fill_host_rows(const Step& step, size_t first_op);

  Device& device_;
  const Plan& plan_;
  ThreadPool& pool_;
  Memory host_memory_;
  Memory device_memory_;
  Memory host_rows_;
  Arrays host_;
  Arrays device_side_;
};

}  // namespace quern::gpu
