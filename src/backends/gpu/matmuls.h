// Chooses the kernels and launches of an op's matmuls.
#pragma once

#include "backends/gpu/plan.h"

namespace quern::gpu {

// Matmuls of parts of one value.
class Matmuls {
 public:
  struct Setting {
    Source source;
    int rows_per_token = 1;  // of the source
    bool in_place = false;   // some results overwrite the source
    bool last_use = false;   // nothing else will read the source
    // For experts.
    ExpertLists lists = {};
    int chosen = 1;
  };

  // Each job has its operands, rows, heads, `out`, `addend`, and the columns of its `inputs`. The rest is filled in.
  Matmuls(const Setting& setting, const std::vector<JobArgs>& jobs, int max_rows, Plan& plan);

  // The most tokens that a block should take.
  int tile_tokens(int rows) const;
  void record(const Bucket& bucket, int tile_tokens, Recording& recording) const;

 private:
  struct Choice {
    std::optional<TileSize> tile;  // none for the matvec kernel
    int tiles;
    int block_bands;
    int shared_bytes;
    bool split_k;
  };

  void add(JobArgs job, int max_rows, Plan& plan);
  void choose_segments();
  int shared_bytes(TileSize tile, int tokens) const;
  int matvec_shared_bytes(int tokens) const;
  static int blocks_of(const JobArgs& job, const Choice& choice);
  Choice choose(int rows, int tile_tokens) const;
  bool take_offer(const Bucket& bucket, Recording& recording) const;
  void record_quantizing(const Bucket& bucket, Recording& recording) const;
  void record_jobs(std::span<const JobArgs> jobs, const Choice& choice, MatmulArgs args, const Bucket& bucket,
                   Recording& recording) const;

  Setting setting_;
  DeviceInfo device_;
  int warps_;
  std::vector<Inputs> inputs_;
  std::vector<JobArgs> jobs_;
};

}  // namespace quern::gpu
