// A program as launches, with the places of everything in the device's memory.
#pragma once

#include <functional>
#include <map>

#include "backends/gpu/memory.h"
#include "base/thread_pool.h"
#include "program/buffer_plan.h"

namespace quern::gpu {

// What launches are recorded for: the tokens of any step with at most `rows` of them.
struct Bucket {
  Batch batch;
  const SpanInfo* spans;
  int rows;
  int most_spans;
};

using Launch = std::function<void(Kernel, Grid, const void* arguments)>;
using Stage = std::function<void(const Bucket&, const Launch&)>;

// The bytes of each of a plan's areas. Scratch holds nothing from one op to the next.
struct Areas {
  int64_t weights = 0;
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
  // Fails, naming it, if the program has an op that the kernels cannot do.
  Plan(const Program& loaded, const Capacity& limits, int warp_lanes, const Site* site = nullptr);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  Areas areas() const { return {weights_.bytes(), buffers_.bytes(), scratch_bytes_}; }
  int64_t piece_bytes(Pool pool) const { return state_[static_cast<int>(pool)].bytes(); }

  // A row for each token of what the host works out: embeddings, and the inputs that steps bring.
  struct HostRows {
    Rows rows;
    std::map<size_t, int> embed_columns;  // by op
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
  Rows host_rows_from(int column) const { return {offset_or_null(host.rows.data, column), host.rows.stride}; }
  const float* vector(VectorId id) const { return id ? vectors_[*id] : nullptr; }
  NormArgs norm(const std::optional<Norm>& norm) const;
  HeadArgs head(Value value, int width, const HeadSteps& steps) const;
  // Packs `count` matrices of one shape, end to end, and returns all of a factor that follows from them.
  FactorArgs matrices(int count, const std::function<Tensor(int)>& matrix);
  // Returns the offset of a new part of every piece.
  int64_t claim(Pool pool, int64_t bytes);
  Preparation* take_preparation() { return preparations != nullptr ? preparations + preparation_count++ : nullptr; }
  // Memory that keeps its contents, and is zero at first.
  template <class T>
  T* kept(int64_t count) {
    return buffers_.take<T>(count);
  }

  const Program& program;
  const Capacity capacity;
  const int warps;
  const size_t first_stateless;
  const BufferPlan buffers;
  HostRows host;
  std::vector<std::array<CacheArgs, 2>> caches;
  int* experts_read = nullptr;  // for each op
  Preparation* preparations = nullptr;
  int preparation_count = 0;
  Arena scratch;  // of the op whose stage is being made
  std::vector<Stage> stages;
  std::vector<Cost> costs;

 private:
  static float* offset_or_null(float* data, int64_t offset) { return data != nullptr ? data + offset : nullptr; }
  template <class T>
  const T* upload(const std::vector<T>& values);
  void plan_host_rows();
  void plan_caches();

  const Site* site_;
  Memory memory_;
  Arena weights_;
  Arena buffers_;
  int64_t scratch_bytes_ = 0;
  std::array<Arena, 3> state_;
  float* values_ = nullptr;
  std::vector<const float*> vectors_;
  std::vector<const double*> ropes_;
};

// These make the stage of op number `plan.stages.size()`. stages.cpp has the first, and product_stages.cpp the others.
Stage make_stage(const Op& op, Plan& plan);
Stage make_product_stage(const quern::Linear& op, int most_rows, Plan& plan);
Stage make_product_stage(const Experts& op, int most_rows, Plan& plan);

Stage copy_stage(Rows from, int width, Rows to);
inline ActivationArgs args_of(Activation activation) {
  return {static_cast<ActivationArgs::Kind>(activation.kind), activation.limit};
}
inline int blocks_for(int64_t items, int64_t in_block = kBlockThreads) { return ceil_div(items, in_block); }

}  // namespace quern::gpu
