// Loops that only read or only multiply, to measure a machine's peak rates.
#pragma once

#include "backends/cpu/kernels/math.h"

// Enough independent sums to hide a multiplication's latency on every pipe.
constexpr int kPeakSums = 12;

template <int kStreams>
QUERN_INLINE int32_t read_streams(const uint8_t* from, int64_t stream_bytes) {
  Ints seen[kStreams] = {};
  for (const uint8_t* end = from + stream_bytes; from < end; from += 64) {
    QUERN_UNROLL
    for (int i = 0; i < kStreams * 16 / kLanes; ++i)
      seen[i % kStreams] |= load<Ints>(from + i % kStreams * stream_bytes + i / kStreams * sizeof(Ints));
  }
  for (int i = 1; i < kStreams; ++i) seen[0] |= seen[i];
  return largest_lane<FourInts>(seen[0]);
}

int32_t read_only(const uint8_t* from, int64_t bytes, int streams) {
  return streams == 1 ? read_streams<1>(from, bytes) : read_streams<kMaxStreams>(from, bytes / kMaxStreams);
}

template <bool kBytes>
int64_t multiply_only(int rounds) {
  Ints sums[kPeakSums] = {};
  Ints factor{};
  QUERN_ROLLED
  for (int round = 0; round < rounds; ++round) {
    QUERN_UNROLL
    for (Ints& sum : sums) {
      hide(factor);
      if constexpr (kBytes) add_byte_products(sum, bits_as<Words>(factor), factor);
      if constexpr (!kBytes)
        sum = bits_as<Ints>(fma(bits_as<Floats>(factor), bits_as<Floats>(factor), bits_as<Floats>(sum)));
      hide(sum);
    }
  }
  return int64_t{rounds} * kPeakSums * kLanes * (kBytes ? 4 : 1);
}
