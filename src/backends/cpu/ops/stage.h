#pragma once

#include <memory>
#include <string>

#include "backends/cpu/workspace.h"

namespace quern::cpu {

// An op bound to its weights and kernels. Making one reserves the scratch and state that it needs.
class Stage {
 public:
  explicit Stage(Workspace& workspace) : work_(workspace), kernels_(workspace.kernels), batch_(workspace.batch) {}
  virtual ~Stage() = default;

  // Stages of one name are counted together in a profile.
  virtual std::string name() const = 0;
  // Runs the op on the workspace's batch.
  virtual WorkDone run() = 0;
  // Cuts that batch's work into items for the threads, as `run` begins by doing, and returns their number. Matmuls are
  // cut by `Matmul`, and are not counted here.
  virtual int64_t plan() { return batch_.rows(); }

 protected:
  // Work is cut finer until it has this many items, as far as it can be.
  int wanted_items() const { return work_.pool.config().threads == 1 ? 1 : 2 * work_.pool.config().threads; }

  Workspace& work_;
  const Kernels& kernels_;
  const Batch& batch_;
};

// The op must outlive its stage.
std::unique_ptr<Stage> make_stage(const Embed& op, Workspace& workspace);
std::unique_ptr<Stage> make_stage(const Linear& op, Workspace& workspace);
std::unique_ptr<Stage> make_stage(const Elementwise& op, Workspace& workspace);
std::unique_ptr<Stage> make_stage(const Blend& op, Workspace& workspace);
std::unique_ptr<Stage> make_stage(const StoreKv& op, Workspace& workspace);
std::unique_ptr<Stage> make_stage(const Attention& op, Workspace& workspace);
std::unique_ptr<Stage> make_stage(const CausalConv1d& op, Workspace& workspace);
std::unique_ptr<Stage> make_stage(const DeltaRule& op, Workspace& workspace);
std::unique_ptr<Stage> make_stage(const Experts& op, Workspace& workspace);
std::unique_ptr<Stage> make_stage(const SelectiveScan& op, Workspace& workspace);
std::unique_ptr<Stage> make_stage(const EmbedNgrams& op, Workspace& workspace);
std::unique_ptr<Stage> make_stage(const MixStreams& op, Workspace& workspace);
std::unique_ptr<Stage> make_stage(const Similarity& op, Workspace& workspace);
std::unique_ptr<Stage> make_stage(const PoolBlocks& op, Workspace& workspace);
std::unique_ptr<Stage> make_stage(const Indexer& op, Workspace& workspace);
std::unique_ptr<Stage> make_stage(const Splice& op, Workspace& workspace);

}  // namespace quern::cpu
