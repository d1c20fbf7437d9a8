// A program as launches, with the places of everything in the device's memory.
#pragma once

#include <functional>
#include <map>

#include "backends/gpu/host_ops.h"
#include "backends/gpu/memory.h"
#include "backends/gpu/recording.h"
#include "base/thread_pool.h"
#include "program/buffer_plan.h"
#include "program/passes.h"

namespace quern::gpu {

// What launches are recorded for: the tokens of any step with at most `rows` of them.
struct Bucket {
  const Batch* batch = nullptr;
  int rows = 0;
  int spans = 0;
  bool has_splits = false;  // some rows are for the decode kernel of attention
  bool has_runs = false;    // and some for its prefill kernel

  auto operator<=>(const Bucket&) const = default;
};

using Stage = std::function<void(const Bucket&, Recording&)>;

// The bytes of each of a plan's areas. Ops take turns at two areas of scratch, so that one can write the
// inputs of the next.
struct Areas {
  std::vector<int64_t> weights;  // as few allocations as the device allows
  int64_t buffers = 0;
  int64_t scratch = 0;
};

// A plan is made twice: first with no memory, only to learn its sizes, and then in memory of those sizes.
class Plan {
 public:
  struct Site {
    Device& device;
    ThreadPool& pool;
    Areas areas;
  };
  // Fails, naming it, if the program has an op that neither the kernels nor the host can do.
  Plan(const Program& loaded, const Capacity& limits, const DeviceInfo& info, const HostOptions& options,
       const Site* site = nullptr);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  Areas areas() const;
  int64_t state_block_bytes(Pool pool) const { return state_[static_cast<int>(pool)].bytes(); }

  // A row for each token of what the host works out: embeddings, and the inputs that steps bring.
  struct HostRows {
    Rows rows;
    std::map<size_t, int> embed_columns;  // by op
    // Likewise. A Splice has what to add, and then the factor for what was there.
    std::map<size_t, int> splice_columns;
    int input_column = 0;
    int draft_column = 0;
  };

  // What one op reads and multiplies, for profiles.
  struct Cost {
    int64_t bytes = 0;
    int64_t expert_bytes = 0;   // of each one that is read
    int64_t multiply_adds = 0;  // for each token
  };

  // These are for the stages to be made with.
  Rows rows_of(std::optional<Value> value) const;
  static Rows columns_from(Rows rows, int first) { return {offset_or_null(rows.data, first), rows.stride}; }
  Rows host_rows_from(int column) const { return columns_from(host.rows, column); }
  const float* vector(VectorId id) const { return id ? vectors_[*id] : nullptr; }
  NormArgs norm(const std::optional<Norm>& norm) const;
  HeadArgs head(Value value, int width, const HeadTransform& steps) const;
  // Packs `count` matrices of one shape, end to end.
  MatrixArgs matrices(int count, const std::function<Tensor(int)>& matrix);
  // Whether the op's table is the output head's matrix, so that the device can look tokens up.
  bool is_tied(const Embed& op) const;
  // The most KvSplits of a step, for caches of one kind.
  int max_splits() const;
  // Returns the offset of a new part of every state block.
  int64_t claim(Pool pool, int64_t bytes);
  // Memory that keeps its contents, and is zero at first.
  template <class T>
  T* kept(int64_t count) {
    return buffers_.take<T>(count);
  }

  const Program& program;
  const Capacity capacity;
  const DeviceInfo device;
  const int warps;
  const size_t first_stateless;
  const Passes passes;
  const BufferPlan buffers;
  const std::vector<bool> on_host;  // for each op
  HostRows host;
  Memory exchanged_memory;   // pinned; see HostOps::run
  Rows exchanged_rows = {};  // the same, for kernels
  std::vector<std::array<CacheArgs, 2>> caches;
  int* experts_read = nullptr;  // for each op
  MatrixArgs last_matrix = {};  // in the end, the output head's
  Arena scratch;                // of the op whose stage is being made
  std::vector<Stage> stages;
  std::vector<Cost> costs;

 private:
  static float* offset_or_null(float* data, int64_t offset) { return data != nullptr ? data + offset : nullptr; }
  template <class T>
  const T* upload(const std::vector<T>& values);
  uint8_t* take_weights(int64_t bytes);
  void plan_host_rows();
  void plan_caches();

  const Site* site_;
  Memory memory_;
  std::vector<Memory> weight_memory_;
  std::vector<Arena> weights_;
  Arena buffers_;
  int64_t scratch_bytes_ = 0;
  std::array<Arena, 3> state_;
  float* values_ = nullptr;
  std::vector<const float*> vectors_;
  std::vector<const uint64_t*> ropes_;
  std::map<WeightType, const uint16_t*> codebooks_;
};

// These make the stage of op number `plan.stages.size()`. stages.cpp has the first two, and the others have files of
// their kind.
Stage make_stage(const Op& op, Plan& plan);
Stage host_stage_of(const Op& op, const Plan& plan);
Stage stage_of(const Linear& op, int max_rows, Plan& plan);
Stage stage_of(const Experts& op, int max_rows, Plan& plan);
Stage stage_of(const StoreKv& op, int max_rows, Plan& plan);
Stage stage_of(const Attention& op, int max_rows, Plan& plan);

Stage copy_stage(Rows from, int width, Rows to);
static_assert(ActivationArgs::kOaiUp + 1 == Activation::kKinds);
inline ActivationArgs args_of(Activation activation) {
  return {static_cast<ActivationArgs::Kind>(activation.kind), activation.limit};
}
inline int blocks_for(int64_t items, int64_t in_block = kBlockThreads) { return ceil_div(items, in_block); }

}  // namespace quern::gpu
