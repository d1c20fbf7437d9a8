// Weights are kept in bands of rows, interleaved so that one vector load takes the same field from each row:
//
//     in the file                          in a band of R rows
//     row 0:  | d | w0 | w1 | ... |        | d of rows 0..R-1 | w0 of rows 0..R-1 | w1 of rows 0..R-1 | ... |
//     row 1:  | d | w0 | w1 | ... |
//
// A field is a scale, or a word of four bytes. The field at offset o of a packed block lies at R * o in the band's
// block, so a packed matrix is as large as the file's. A block's fields and bits are put in the order in which kernels
// read them (block_layouts.cpp), since hardware prefetchers follow only ascending addresses. Missing rows of the last
// band, and columns of the last block, are zero.
#pragma once

#include <cstdint>
#include <vector>

#include "formats/tensor.h"

namespace quern::cpu {

struct PackedMatrix {
  PackedMatrix(const Tensor& tensor, int rows_in_band);

  Tensor source;
  WeightType type;
  int rows;
  int columns;
  int band_rows;
  int blocks;            // in a row
  int block_bytes;       // of all the rows in a band
  bool resident = true;  // if not, there are no shards
  // The bands are cut into one shard for each NUMA node.
  std::vector<uint8_t*> shards;

  int bands() const { return (rows + band_rows - 1) / band_rows; }
  int64_t band_bytes() const { return static_cast<int64_t>(blocks) * block_bytes; }
  int64_t bytes() const { return band_bytes() * bands(); }
  // Where shard `shard` of `count` begins.
  int first_band(int shard, int count) const {
    return static_cast<int>((int64_t{bands()} * shard + count - 1) / count);
  }
  uint8_t* band(int index) const {
    const int count = static_cast<int>(shards.size());
    const int shard = static_cast<int>(int64_t{index} * count / bands());
    return shards[shard] + (index - first_band(shard, count)) * band_bytes();
  }
};

// Writes one band from the matrix's source.
void pack_band(const PackedMatrix& matrix, int band, uint8_t* out);

// Gives back one row as it was in the file. `out` needs room for `band_bytes() / band_rows` bytes.
void unpack_row(const PackedMatrix& matrix, int row, uint8_t* out);

}  // namespace quern::cpu
