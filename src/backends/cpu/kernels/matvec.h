// One token times whole bands, where memory sets the pace. A core has more reads in flight if it follows several
// ascending streams of addresses, so these loops take a few hundred bytes from each of some bands in turn.
#pragma once

#include "backends/cpu/kernels/float_tile.h"

// The same block of several bands.
struct Streams {
  const uint8_t* first;
  int64_t stride;
  int count;
  float* first_sums;
  int64_t sums_stride;
  int64_t prefetch_distance;
  bool prefetches_to_l2;

  QUERN_INLINE const uint8_t* block(int stream) const { return first + stream * stride; }
  QUERN_INLINE float* sums(int stream, int v) const { return first_sums + stream * sums_stride + v * kLanes; }

  // Prefetches as many bytes as are about to be read at `reading`.
  template <int kBytes>
  QUERN_INLINE void prefetch(const uint8_t* reading) const {
    if (prefetch_distance == 0) return;
    if (prefetches_to_l2) return lines<kBytes, 2>(reading + prefetch_distance);
    lines<kBytes, 3>(reading + prefetch_distance);
  }

  template <int kBytes, int kLocality>
  QUERN_INLINE static void lines(const uint8_t* from) {
    QUERN_UNROLL
    for (int line = 0; line < (kBytes + 63) / 64; ++line) __builtin_prefetch(from + 64 * line, 0, kLocality);
  }
};

// Each of these three adds one block's products to the sums of each stream.
template <class Format>
struct BlockMatvec {
  using Source = PackedBlock<Format>;
  using Products = BlockTile<Source, 1>;
  using Input = typename Products::Input;
  using Totals = typename Products::Totals;
  static constexpr int kSliceBlocks = Products::kSliceBlocks;
  static constexpr int kRounds = Format::kCoding.groups / Format::kTogether;
  static constexpr int kRoundBytes = Source::kBytes / kRounds;

  QUERN_INLINE static void add_round(const Streams& streams, const Source& weights, const Input* input, int round,
                                     Totals& totals) {
    streams.prefetch<kRoundBytes>(weights.block + round * kRoundBytes);
    QUERN_UNROLL
    for (int i = 0; i < Format::kTogether; ++i)
      Products::add_group(weights, input, round * Format::kTogether + i, totals);
  }

  QUERN_INLINE static void finish(const Streams& streams, int stream, const Source& weights, const Input* input,
                                  const Totals& totals) {
    Floats updated[kBandVectors];
    QUERN_UNROLL
    for (int v = 0; v < kBandVectors; ++v)
      updated[v] = Products::add_scaled(weights.scales(v), *input, totals[0][v], load(streams.sums(stream, v)));
    QUERN_UNROLL
    for (int v = 0; v < kBandVectors; ++v) store(streams.sums(stream, v), updated[v]);
  }

  QUERN_INLINE static void add(const Streams& streams, const Input* input) {
    // A short block is one turn. A long one takes a turn for each round, and waits on the stack in between.
    if constexpr (Format::kCoding.block <= 64) {
      QUERN_ROLLED
      for (int stream = 0; stream < streams.count; ++stream) {
        asm volatile("" : "+r"(input));  // or the inputs are all broadcast beforehand, and spilled
        Source weights;
        weights.open(streams.block(stream));
        Totals totals = {};
        QUERN_UNROLL
        for (int round = 0; round < kRounds; ++round) add_round(streams, weights, input, round, totals);
        finish(streams, stream, weights, input, totals);
      }
    } else {
      Source weights[kMaxStreams];
      Totals totals[kMaxStreams] = {};
      QUERN_ROLLED
      for (int stream = 0; stream < streams.count; ++stream) weights[stream].open(streams.block(stream));
      QUERN_ROLLED
      for (int round = 0; round < kRounds; ++round) {
        QUERN_ROLLED
        for (int stream = 0; stream < streams.count; ++stream) {
          asm volatile("" : "+r"(input));
          add_round(streams, weights[stream], input, round, totals[stream]);
        }
      }
      QUERN_ROLLED
      for (int stream = 0; stream < streams.count; ++stream)
        finish(streams, stream, weights[stream], input, totals[stream]);
    }
  }
};

// A source of operands for one vector of rows: the part that was unpacked last.
template <Coding kPartCoding>
struct UnpackedPart {
  static constexpr Coding kCoding = kPartCoding;
  static constexpr int kVectors = 1;
  static constexpr bool kPacked = false;
  static constexpr bool kPairedSteps = false;
  static constexpr int kGroups = 32 / kCoding.group;

  const Scales<kCoding.groups>& block_scales;
  EightSteps codes;

  QUERN_INLINE const Scales<kCoding.groups>& scales(int /*v*/) const { return block_scales; }
  QUERN_INLINE Operand<kCoding.wide> operand(int group, int step, int /*v*/) const {
    return Operand<kCoding.wide>::of(codes[(group & (kGroups - 1)) * kCoding.group_steps + step]);
  }
};

// Lookups set the pace here, so a turn is a whole block. A part's codes fill half the registers, so the two vectors of
// a band follow one another.
template <class Format>
struct CodebookMatvec {
  using Part = UnpackedPart<Format::kCoding>;
  using Products = BlockTile<Part, 1>;
  using Input = typename Products::Input;
  static constexpr int kSliceBlocks = Products::kSliceBlocks;

  QUERN_INLINE static void add(const Streams& streams, const Input* input) {
    constexpr int kBlockParts = Format::kCoding.block / 32;
    constexpr int kPartBytes = Format::kBytes * kLanes / kBlockParts;
    QUERN_ROLLED
    for (int turn = 0; turn < streams.count * kBandVectors; ++turn) {
      const Fields fields = {streams.block(turn / kBandVectors), turn % kBandVectors};
      const PartReader<Format> parts(fields);
      Scales<Format::kCoding.groups> scales;
      Format::scales(fields, scales);
      typename Products::Totals total = {};
      QUERN_ROLLED
      for (int index = 0; index < kBlockParts; ++index) {
        streams.prefetch<kPartBytes>(fields.block + (fields.vector * kBlockParts + index) * kPartBytes);
        Part part = {scales};
        parts.read(index, part.codes);
        QUERN_UNROLL
        for (int i = 0; i < Part::kGroups; ++i) Products::add_group(part, input, index * Part::kGroups + i, total);
      }
      float* sums = streams.sums(turn / kBandVectors, fields.vector);
      store(sums, Products::add_scaled(scales, *input, total[0][0], load(sums)));
    }
  }
};

// For FloatMatvec, with a column as its element.
template <class Format>
struct FloatColumns {
  static constexpr int kElements = kFloatBlock;
  static constexpr int kSliceBlocks = kFloatSliceColumns / kFloatBlock;
  QUERN_INLINE static Floats add(Floats sums, Fields fields, int column, Ints input) {
    return fma(Format::weights(fields, column), bits_as<Floats>(input), sums);
  }
};

// A block's input is Elements::kElements words.
template <class Format, class Elements = FloatColumns<Format>>
struct FloatMatvec {
  using Input = std::array<uint32_t, Elements::kElements>;
  static constexpr int kSliceBlocks = Elements::kSliceBlocks;
  static constexpr int kElementBytes = Format::kBytes * kBandRows / Elements::kElements;
  static constexpr int kTurnElements = std::max(256 / kElementBytes, 2);

  QUERN_INLINE static void add(const Streams& streams, const Input* input) {
    QUERN_ROLLED
    for (int first = 0; first < Elements::kElements; first += kTurnElements) {
      QUERN_ROLLED
      for (int stream = 0; stream < streams.count; ++stream) {
        const uint8_t* weights = streams.block(stream) + first * kElementBytes;
        streams.prefetch<kTurnElements * kElementBytes>(weights);
        Floats sums[kBandVectors] = {load(streams.sums(stream, 0)), load(streams.sums(stream, 1))};
        QUERN_UNROLL
        for (int i = 0; i < kTurnElements; ++i) {
          const Ints factor = splat_element(input->data() + first, i);
          QUERN_UNROLL
          for (int v = 0; v < kBandVectors; ++v) sums[v] = Elements::add(sums[v], {weights, v}, i, factor);
        }
        QUERN_UNROLL
        for (int v = 0; v < kBandVectors; ++v) store(streams.sums(stream, v), sums[v]);
      }
    }
  }
};

// Each stream is a run of consecutive bands.
template <class Format, class Block>
void multiply_in_streams(const Matvec& matvec) {
  constexpr int kBlockBytes = Format::kBytes * kBandRows;
  const int64_t band_bytes = int64_t{matvec.blocks} * kBlockBytes;
  const int run = ceil_div(matvec.bands, matvec.policy.streams);
  for (int band = 0; band < run; ++band) {
    const int count = ceil_div(matvec.bands - band, run);
    Streams streams = {matvec.weights + band * band_bytes, run * band_bytes, count,
                       matvec.sums + band * kBandRows,     run * kBandRows,  matvec.policy.prefetch_bytes / count,
                       matvec.policy.prefetches_to_l2};
    const uint8_t* slice = matvec.input;
    for (int left = matvec.blocks; left > 0; left -= Block::kSliceBlocks, slice += matvec.slice_stride) {
      const auto* input = reinterpret_cast<const typename Block::Input*>(slice);
      const auto* const end = input + std::min(left, Block::kSliceBlocks);
      QUERN_ROLLED
      for (; input < end; ++input, streams.first += kBlockBytes) Block::add(streams, input);
    }
  }
}
