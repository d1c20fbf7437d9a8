// All that kernels learn of a step, written on the host and sent before the step's graph is replayed.
#pragma once

#include "backends/gpu/plan.h"

namespace quern::gpu {

class StepTables {
 public:
  // Of the device's memory.
  static int64_t bytes(const Plan& plan);

  StepTables(Device& device, const Plan& plan, ThreadPool& pool);

  // Only ops from `first_op` on will run.
  void send(const Step& step, StateMemory& state, size_t first_op);

  // Of the step that was sent: all its tokens, or those whose logits are wanted.
  int rows(bool wanted) const { return batch(wanted).count; }
  Bucket bucket(bool wanted) const;
  // Of a step with one token for each sequence.
  Bucket decode_bucket(bool wanted, int sequences) const;

 private:
  // The memory begins with the two batches. Their lists follow without gaps, so that one short copy sends everything.
  Batch& batch(bool wanted) const { return host_memory_.at<Batch>()[wanted ? 1 : 0]; }
  template <class Entry>
  List<Entry> append(const std::vector<Entry>& entries);

  Bucket bucket_for(bool wanted, int rows, int spans) const;
  void list_attention(const Step& step, bool wanted);
  void fill_host_rows(const Step& step, size_t first_op);

  Device& device_;
  const Plan& plan_;
  ThreadPool& pool_;
  Memory host_memory_;
  Memory device_memory_;
  Memory host_rows_;
  int64_t used_ = 0;
  std::vector<RowInfo> rows_[2];
};

}  // namespace quern::gpu
