#include "backends/cpu/weights.h"

#include <algorithm>

#include "base/bits.h"

namespace quern::cpu {

std::vector<Region> regions_on(const std::vector<NumaNode>& nodes, const std::vector<int64_t>& bytes) {
  std::vector<Region> regions;
  for (size_t i = 0; i < bytes.size(); ++i) {
    regions.emplace_back(bytes[i], "the weights");
    if (!nodes.empty()) prefer_node(regions[i].data(), bytes[i], nodes[i]);
  }
  return regions;
}

Weights::Weights(const Program& program, int band_rows, int64_t max_bytes) {
  for (const bool experts : {false, true}) {
    for (const Op& op : program.ops) {
      if ((traits_of(op).experts > 0) != experts) continue;
      for (const Tensor& tensor : matrices_of(op)) {
        if (!index_.emplace(key_of(tensor), matrices_.size()).second) continue;
        PackedMatrix matrix(tensor, band_rows);
        const int64_t size = round_up(matrix.bytes(), 64);
        matrix.resident = size <= max_bytes - bytes_;
        if (!matrix.resident) largest_mapped_band_ = std::max(largest_mapped_band_, matrix.band_bytes());
        bytes_ += matrix.resident ? size : 0;
        matrices_.push_back(std::move(matrix));
      }
    }
  }
}

const PackedMatrix* Weights::find(const Tensor& tensor) const {
  const auto found = index_.find(key_of(tensor));
  return found == index_.end() ? nullptr : &matrices_[found->second];
}

void Weights::pack(ThreadPool& pool) {
  // The file's pages are given back piece by piece, so that the model is never in memory twice.
  constexpr int64_t kPieceBytes = 4 << 20;
  struct Piece {
    const PackedMatrix* matrix;
    int first_band;
    int end_band;
  };
  const int shards = std::max<int>(pool.config().nodes.size(), 1);
  const auto shard_bytes = [shards](const PackedMatrix& matrix, int shard) {
    const int bands = matrix.first_band(shard + 1, shards) - matrix.first_band(shard, shards);
    return matrix.resident ? round_up(bands * matrix.band_bytes(), 64) : 0;
  };
  std::vector<int64_t> sizes(shards);
  for (const PackedMatrix& matrix : matrices_) {
    for (int shard = 0; shard < shards; ++shard) sizes[shard] += shard_bytes(matrix, shard);
  }
  memories_ = regions_on(pool.config().nodes, sizes);

  std::vector<int64_t> used(shards);
  std::vector<Piece> pieces;
  for (PackedMatrix& matrix : matrices_) {
    if (!matrix.resident) continue;
    for (int shard = 0; shard < shards; ++shard) {
      matrix.shards.push_back(memories_[shard].data() + used[shard]);
      used[shard] += shard_bytes(matrix, shard);
    }
    const int step = ceil_div(kPieceBytes, matrix.band_bytes());
    for (int band = 0; band < matrix.bands(); band += step)
      pieces.push_back({&matrix, band, std::min(band + step, matrix.bands())});
  }
  pool.for_each(std::ssize(pieces), [&](int64_t index, int /*thread*/) {
    const auto& [matrix, first_band, end_band] = pieces[index];
    for (int band = first_band; band < end_band; ++band) pack_band(*matrix, band, matrix->band(band));
    const int first_row = first_band * matrix->band_rows;
    matrix->source.slice_rows(first_row, std::min(end_band * matrix->band_rows, matrix->rows) - first_row).release();
  });
  // The system maps the neighbours of a page that is read, which brought the ends of some pieces back.
  for (const PackedMatrix& matrix : matrices_) matrix.source.release();
}

}  // namespace quern::cpu
