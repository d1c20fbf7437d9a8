// The matmul kernels of one weight type, and their arguments.
#pragma once

#include <array>
#include <cstdint>

namespace quern::cpu {

// A matmul accumulates in a scratch of [token][kSumStride] floats, which holds kSumRows rows of the matrix. The padding
// keeps the tokens of a tile in different cache sets.
inline constexpr int kSumRows = 256;
inline constexpr int kSumStride = kSumRows + 16;
inline constexpr int kMaxTileTokens = 12;
// Tokens that are swept over one panel. Their sums and a slice of their inputs take 320 KB of the L2 cache.
inline constexpr int kMacroTileTokens = 192;
// Every weight type's number is below this.
inline constexpr int kTypeNumbers = 64;

// A GEMM microkernel's arguments: one band of weight rows times a few tokens, over one slice of the columns. See
// packing.h for bands.
struct Tile {
  const uint8_t* weights;  // packed blocks, or a panel
  const uint8_t* input;    // the first token's slice; the next token's follows after `input_slice_bytes`
  float* sums;             // added to
  int blocks;
  const uint8_t* ahead;  // weights to prefetch
  int ahead_lines;       // how many cache lines of them to fetch with each block
};

// How a matmul that memory limits reads its weights. It changes no bit; see read_tuner.h.
struct ReadPolicy {
  int streams;         // bands that are read in turns
  int prefetch_bytes;  // how far ahead software prefetch runs, summed over the streams; 0 for none
  bool prefetches_to_l2 = false;
};
inline constexpr int kMaxStreams = 4;

// Some bands times one token, over all the columns.
struct Matvec {
  const uint8_t* weights;
  int bands;
  int blocks;            // in a row
  const uint8_t* input;  // the token's first slice
  int64_t slice_stride;
  float* sums;  // added to
  ReadPolicy policy;
};

// Some bands times some tokens over all the columns, for a matrix unit.
struct UnitMacroTile {
  const uint8_t* weights;
  int rows;              // of whole bands
  int blocks;            // in a row
  const uint8_t* input;  // the first token's first slice
  int64_t slice_stride;
  int tokens;
  float* sums;  // added to
  uint8_t* scratch;
};

// The kernels for one weight type.
struct MatrixKernels {
  using Multiply = void (*)(const Tile&);

  // Quantizes one token's `count` activations to the form that the tiles read, slice s at out + s * slice_stride. Types
  // with the same function here can share their input.
  void (*prepare)(const float* in, int count, uint8_t* out, int64_t slice_stride) = nullptr;
  int slice_blocks = 0;
  int input_slice_bytes = 0;

  struct Method {
    // Unpacks a slice into a panel, for the tiles to read. Without it they unpack weights in registers.
    void (*expand)(const uint8_t* packed, int blocks, uint8_t* panel) = nullptr;
    std::array<Multiply, kMaxTileTokens> tiles{};  // entry i takes i + 1 tokens
  };
  int tile_tokens = 0;
  int panel_bytes = 0;
  Method many;
  Method few;  // quicker for up to `few_tokens`
  int few_tokens = 0;
  void (*matvec)(const Matvec&) = nullptr;  // if not null, quicker still for one token

  void (*on_unit)(const UnitMacroTile&) = nullptr;
};

// Arm's SME or Intel's AMX. See matrix_units.h.
struct MatrixUnit {
  bool (*is_usable)() = nullptr;  // by the calling thread, now; null at an ISA without a unit
  int64_t scratch_bytes = 0;
  bool shared = true;  // by a cluster of cores
  int min_tokens = 1;  // fewer are never worth a try
};

}  // namespace quern::cpu
