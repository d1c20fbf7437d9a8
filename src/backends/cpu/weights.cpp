#include "backends/cpu/weights.h"

#include <algorithm>

#include "base/bits.h"

namespace quern::cpu {

Weights::Weights(const Program& program, int band_rows, int64_t max_bytes) {
  for (const bool experts : {false, true}) {
    for (const Op& op : program.ops) {
      if ((traits_of(op).experts > 0) != experts) continue;
      for (const Tensor& tensor : matrices_of(op)) {
        if (!index_.emplace(key_of(tensor), entries_.size()).second) continue;
        PackedMatrix matrix(tensor, band_rows);
        const int64_t size = round_up(matrix.bytes(), 64);
        matrix.resident = size <= max_bytes - bytes_;
        if (!matrix.resident) largest_mapped_band_ = std::max(largest_mapped_band_, matrix.band_bytes());
        entries_.push_back({matrix, std::exchange(bytes_, bytes_ + (matrix.resident ? size : 0))});
      }
    }
  }
}

const PackedMatrix* Weights::find(const Tensor& tensor) const {
  const auto found = index_.find(key_of(tensor));
  return found == index_.end() ? nullptr : &entries_[found->second].matrix;
}

void Weights::pack(ThreadPool& pool) {
  // The file's pages are given back piece by piece, so that the model is never in memory twice.
  constexpr int64_t kPieceBytes = 4 << 20;
  struct Piece {
    const Entry* entry;
    int first_band;
    int end_band;
  };
  memory_ = Region(bytes_, "the weights");
  std::vector<Piece> pieces;
  for (Entry& entry : entries_) {
    if (!entry.matrix.resident) continue;
    entry.matrix.data = memory_.data() + entry.offset;
    const int step = ceil_div(kPieceBytes, entry.matrix.band_bytes());
    for (int band = 0; band < entry.matrix.bands(); band += step)
      pieces.push_back({&entry, band, std::min(band + step, entry.matrix.bands())});
  }
  pool.for_each(std::ssize(pieces), [&](int64_t index, int /*thread*/) {
    const auto& [entry, first_band, end_band] = pieces[index];
    const PackedMatrix& matrix = entry->matrix;
    for (int band = first_band; band < end_band; ++band) pack_band(matrix, band, matrix.band(band));
    const int first_row = first_band * matrix.band_rows;
    matrix.source.slice_rows(first_row, std::min(end_band * matrix.band_rows, matrix.rows) - first_row).release();
  });
  // The system maps the neighbours of a page that is read, which brought the ends of some pieces back.
  for (const Entry& entry : entries_) entry.matrix.source.release();
}

}  // namespace quern::cpu
