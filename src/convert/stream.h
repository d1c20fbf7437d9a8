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

// `codes` has two neighbouring 4-bit floats in each byte, and `scales` an exponent for every 32 of them.
void stream_mxfp4(const StoredTensor& codes, const StoredTensor& scales, const gguf::ByteSink& sink);

bool same_weights(const StoredTensor& a, const StoredTensor& b);

}  // namespace quern::convert
