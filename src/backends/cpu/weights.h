#pragma once

#include <map>
#include <tuple>

#include "backends/cpu/packing.h"
#include "base/os/region.h"
#include "base/thread_pool.h"
#include "program/program.h"

namespace quern::cpu {

// Memory for weights: `bytes[i]` on node i. With no nodes, there is one size and the system places it.
std::vector<Region> regions_on(const std::vector<NumaNode>& nodes, const std::vector<int64_t>& bytes);

// The one resident copy of a program's matrices.
class Weights {
 public:
  // Only plans; `pack` takes the memory. Matrices beyond `max_bytes` stay in the file, experts before others.
  Weights(const Program& program, int band_rows, int64_t max_bytes);

  int64_t bytes() const { return bytes_; }
  int64_t largest_mapped_band() const { return largest_mapped_band_; }
  // Null for a tensor that no op multiplies by.
  const PackedMatrix* find(const Tensor& tensor) const;

  // Each matrix is cut into a shard for each NUMA node of the pool.
  void pack(ThreadPool& pool);

 private:
  using Key = std::tuple<const uint8_t*, WeightType, int64_t, int64_t>;
  static Key key_of(const Tensor& tensor) { return {tensor.data, tensor.type, tensor.columns(), tensor.rows()}; }

  std::vector<PackedMatrix> matrices_;
  std::map<Key, size_t> index_;
  int64_t bytes_ = 0;
  int64_t largest_mapped_band_ = 0;
  std::vector<Region> memories_;  // one for each NUMA node
};

}  // namespace quern::cpu
