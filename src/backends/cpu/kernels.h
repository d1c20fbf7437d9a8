// The table of kernels that each instruction set fills. Kernels know nothing of threads, and every ISA's entry gives
// the same bits as the portable one's.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "backends/cpu/matrix_kernels.h"
#include "backends/kv_format.h"
#include "formats/weight_type.h"
#include "program/activation.h"
#include "program/pools.h"

namespace quern::cpu {

// Softmax is taken over KV splits of this many positions, counted from the start of the sequence, which are then merged
// in order. So the sums do not depend on how tokens are batched or which thread takes a KV split.
inline constexpr int kKvSplitTokens = 2 * kPageTokens;
inline constexpr int kAttentionRows = 6;
inline constexpr int kPacedElements = 64;

// out[row][column] (+)= the sum over i < depth of left[row][i] * right[i][column], in the order of i.
struct SmallGemm {
  const float* left;
  int left_stride;
  const void* right;  // rows of `columns` elements
  int depth;
  int columns;  // a multiple of 16
  float* out;
  int out_stride;
  bool add;
  // Two streams to prefetch, which memory serves faster than one. Each moves on by `pace` bytes, a multiple of 4 up to
  // 64, for every kPacedElements of `right`. A pace of 0 prefetches nothing.
  std::array<const uint8_t*, 2> ahead = {};
  int pace = 0;
};

// Of the scores s in a KV split: their maximum, and the sum of exp(s - maximum).
struct SoftmaxSums {
  float largest;
  float total;
};

// A head's state is [strip][key feature][16 value features] at every ISA, and has whole groups of four strips. A
// spare row after each strip keeps the strips apart in the cache.
inline constexpr int kStripColumns = 16;
constexpr int strip_floats(int width) { return (width + 1) * kStripColumns; }
constexpr int strips_of(int width) { return (width + 63) / 64 * 4; }

// Tokens of one head of the delta rule.
struct DeltaRun {
  // What one token brings. The pointers are to `width` floats each.
  struct Token {
    const float* key;
    const float* decay;
    const float* decayed_key;
    const float* decayed_query;
    float beta;
    float key_dot_query;
    const float* value;
    float* out;
  };
  float* state;
  int width;
  const Token* tokens;
  int count;
  int first_strip;  // only these columns of the state are run
  int end_strip;
};

// Tokens of some columns of one head of the selective scan.
struct ScanRun {
  struct Token {
    const float* b;  // `state_width` floats, as is the next
    const float* c;
    const float* value;  // `columns` floats, as are the next two
    const float* gate;
    float* out;
    float step;
    float decay;
  };
  float* state;  // the columns' own strips, of strip_floats(state_width) each
  int state_width;
  int columns;
  float skip;
  const Token* tokens;
  int count;
};

// For each feature, a running average that is weighted by a softmax: `sum` over `total`, both relative to the largest
// gate so far.
struct PoolSums {
  float* largest;
  float* total;
  float* sum;
};

struct NormWeights {
  const float* weight;  // null for none, as is the next
  const float* bias;
  float epsilon;
  bool center;
};

struct Kernels {
  int band_rows;
  std::array<MatrixKernels, kTypeNumbers> matrix;
  constexpr MatrixKernels& of(WeightType type) { return matrix[static_cast<size_t>(type)]; }
  const MatrixKernels& of(WeightType type) const { return matrix[static_cast<size_t>(type)]; }

  // Rows of any length. `out` may be an input.
  void (*normalize)(const float* in, int count, const NormWeights& norm, float* out);
  void (*activate)(const float* in, int count, Activation activation, float* out);
  void (*exp)(const float* in, int count, float* out);
  void (*softmax)(const float* in, int count, float* out);
  void (*add)(const float* a, const float* b, int count, float* out);
  void (*multiply)(const float* a, const float* b, int count, float* out);
  void (*multiply_add)(const float* a, const float* b, const float* plus, int count, float* out);
  void (*scale)(const float* in, float factor, int count, float* out);
  void (*scale_add)(const float* in, float factor, const float* plus, int count, float* out);
  float (*dot)(const float* a, const float* b, int count);
  // The orthonormal Walsh-Hadamard transform of each `block` floats, in place. `block` is a power of two.
  void (*hadamard)(float* x, int count, int block);
  // Saturates at the largest F16, so that the KV cache stays finite.
  void (*to_f16)(const float* in, int count, uint16_t* out);

  // x = x * cos + partner * sin, where an element's partner is its neighbour in a pair, or lies `count / 2` away.
  void (*rope_adjacent)(float* x, const float* cos, const float* sin, int count);
  void (*rope_neox)(float* x, const float* cos, const float* sin, int count);

  // Entry i takes i + 1 rows.
  std::array<void (*)(const SmallGemm&), kAttentionRows> gemm_f16;
  std::array<void (*)(const SmallGemm&), kAttentionRows> gemm_f32;
  // Turns scores [begin, end) of a KV split into exp(score - maximum), and the others into zero.
  SoftmaxSums (*exponentiate)(float* scores, int begin, int end);
  // Online softmax: adds one KV split's weighted values to the running ones, rescaling both to the same maximum.
  void (*merge)(SoftmaxSums& sums, float* values, SoftmaxSums more, const float* more_values, int count);
  // The floats of a page of 8-bit keys or values; see kv_pages.h.
  void (*expand_keys)(const int8_t* codes, const uint16_t* scales, int width, float* out);
  void (*expand_values)(const int8_t* codes, const uint16_t* scales, int width, int tokens, float* out);
  // The same for 4 bits, in whole blocks of 32 features. Values may be expanded for a few more tokens than asked.
  void (*expand_q4_keys)(const int8_t* codes, const uint16_t* scales, int width, float* out);
  void (*expand_q4_values)(const int8_t* codes, const uint16_t* scales, int width, int tokens, float* out);
  // Writes 16 bytes and a scale for each block; see backends/kv_format.h.
  void (*to_q4)(const float* in, int width, int8_t* codes, uint16_t* scales);
  // From [feature][a page's tokens] to [token][feature]. `features` is a multiple of 16.
  void (*transpose_f16)(const void* in, int features, void* out);
  void (*transpose_f32)(const void* in, int features, void* out);

  // sums[i] += the sum over rows of weights[row] * max(products[row][i], 0), for a page's tokens i.
  void (*add_rectified)(const float* products, const float* weights, int rows, float* sums);
  // Takes one more token into the sums, and writes the averages.
  void (*pool)(const float* in, const float* gates, int count, const PoolSums& sums, float* averages);

  void (*delta_rule)(const DeltaRun& run);
  void (*selective_scan)(const ScanRun& run);

  // For measuring peak rates. The first reads 1 or kMaxStreams equal parts in turns, each a multiple of 64 bytes. The
  // other two return how many multiply-adds they did.
  int32_t (*read_only)(const uint8_t* from, int64_t bytes, int streams);
  int64_t (*multiply_bytes_only)(int rounds);
  int64_t (*multiply_floats_only)(int rounds);

  MatrixUnit unit;
};

struct Isa {
  std::string_view name;
  bool supported;  // by this CPU and its operating system
  const Kernels& (*kernels)();
};

// Lowest first. The first is portable C++.
std::span<const Isa> isas();
// The best supported ISA up to the one named `cap`, or of all if that is empty.
const Isa& best_isa(std::string_view cap);

}  // namespace quern::cpu
