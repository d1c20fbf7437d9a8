// Reads stored weights and sends them on in the form that a GGUF file holds, a row at a time.
#pragma once

#include <functional>

#include "convert/safetensors.h"
#include "gguf/writer.h"

namespace quern::convert {

// The stored index that goes to each written index. An empty one changes nothing.
using Order = std::function<int64_t(int64_t)>;

// A matrix within a tensor of floats. Places and steps count weights.
struct Slice {
  const StoredTensor* stored = nullptr;
  int64_t columns = 0;
  int64_t rows = 0;
  int64_t first = 0;
  int64_t row_step = columns;
  int64_t column_step = 1;
  Order row_order;
  Order column_order;
};

// These fail on a weight that is not finite, or that `type` cannot hold.
std::vector<float> read_slice(const Slice& slice);
void stream_slice(const Slice& slice, WeightType type, const gguf::ByteSink& sink);

// Rows of 4-bit floats: every `row_step`th, from `first_row` on.
struct Mxfp4Rows {
  const StoredTensor* codes = nullptr;   // two neighbours in each byte
  const StoredTensor* scales = nullptr;  // an exponent for every block of 32
  int64_t row_blocks = 0;
  int64_t first_row = 0;
  int64_t row_step = 1;
};
void stream_mxfp4(const Mxfp4Rows& rows, const gguf::ByteSink& sink);

bool same_weights(const StoredTensor& a, const StoredTensor& b);

}  // namespace quern::convert
