// Turns a token's floats into the inputs of matmuls; see layouts.h. A thread has four columns, so eight make a step.
#pragma once

#include "backends/gpu/kernels/math.h"

namespace quern::gpu {

QUERN_DEVICE int chunk_bytes_of(const Inputs& inputs) {
  return inputs.halves ? sizeof(HalfInputs) : sizeof(ByteInputs);
}

QUERN_DEVICE uint8_t* row_of(const Inputs& inputs, int row, int head = 0) {
  return inputs.data +
         (int64_t{row} * inputs.heads + head) * (parts_of(inputs.columns, kChunkColumns) * chunk_bytes_of(inputs));
}

// The whole warp calls this, since its lanes exchange values. Those with a null `chunk` write nothing.
QUERN_DEVICE void quantize_four(Four x, int column, bool halves, uint8_t* chunk) {
  const int size =
      larger(larger(size_bits(x.at[0]), size_bits(x.at[1])), larger(size_bits(x.at[2]), size_bits(x.at[3])));
  const float scale = __int_as_float(largest_of_lanes<8>(size)) * (1.0F / 127);
  x = times(x, inverse_or_zero(scale));
  const int step = column / kStepColumns % kSteps;
  const int half = column / 16 % 2;
  const int piece = column / 4 % kParts;
  const bool leads = column % kStepColumns == 0;
  if (halves) {
    if (chunk == nullptr) return;
    auto& out = *reinterpret_cast<HalfInputs*>(chunk);
    *reinterpret_cast<Words<2>*>(out.codes[step / 2][piece][step % 2][half]) = {
        {to_halves(x.at[0], x.at[1]), to_halves(x.at[2], x.at[3])}};
    if (leads) out.scales[step] = scale;
    return;
  }
  uint32_t codes[4];
  QUERN_UNROLL
  for (int i = 0; i < 4; ++i) codes[i] = __float_as_int(x.at[i] + kRounder);
  const int half_sum = sum_of_lanes<4>(int{static_cast<int16_t>(codes[0] + codes[1] + codes[2] + codes[3])});
  const int sum = half_sum + exchange(half_sum, 4);
  if (chunk == nullptr) return;
  auto& out = *reinterpret_cast<ByteInputs*>(chunk);
  out.codes[piece][step][half] =
      pick_bytes(pick_bytes(codes[0], codes[1], 0x40), pick_bytes(codes[2], codes[3], 0x40), 0x5410);
  if (!leads) return;
  out.scales[step] = scale;
  out.sums[step] = sum * scale;
  out.first_half_sums[step] = half_sum * scale;
}

// The whole warp calls this. `count` says how many of a thread's four columns exist.
QUERN_DEVICE void write_output(const Output& out, int row, int column, int count, const Four& x) {
  if (out.rows.data != nullptr) store_four(row_of(out.rows, row) + column, count, x);
  if (out.inputs.data == nullptr) return;
  quantize_four(x, column, out.inputs.halves,
                count > 0 ? row_of(out.inputs, row) + column / kChunkColumns * chunk_bytes_of(out.inputs) : nullptr);
}

// The whole block works on one row. Each round has several loads in flight, since their latency is most of its time.
class RowQuantizer {
 public:
  QUERN_DEVICE RowQuantizer(const Source& source, int row, BlockTeam& team)
      : source_(source), row_(row_of(source.in, row)) {
    if (!source.norm.present) return;
    if (source.norm.center) mean_ = team.sum(own_sum([](float x, float sum) { return sum + x; })) / source.width;
    const float squares = team.sum(own_sum([&](float x, float sum) { return fmaf(x - mean_, x - mean_, sum); }));
    factor_ = 1 / sqrtf(squares / source.width + source.norm.epsilon);
  }

  QUERN_DEVICE void write(const Inputs& inputs, int head, uint8_t* first_chunk, int chunk_stride) const {
    const int padded = parts_of(inputs.columns, kChunkColumns) * kChunkColumns;
    for (int start = 4 * kWarpLanes * warp(); start < padded; start += kRound) {
      Four x[kLoads];
      QUERN_UNROLL
      for (int i = 0; i < kLoads; ++i) {
        const int column = start + i * kStride + 4 * lane();
        x[i] = normed(inputs.first_column + head * inputs.columns + column, inputs.columns - column);
      }
      QUERN_UNROLL
      for (int i = 0; i < kLoads; ++i) {
        const int column = start + i * kStride + 4 * lane();
        quantize_four(x[i], column, inputs.halves,
                      column < padded ? first_chunk + column / kChunkColumns * chunk_stride : nullptr);
      }
    }
  }

  // Brings the norm's weights near, while the row is still being made.
  QUERN_DEVICE static void prefetch_weights(const Source& source) {
    if (source.norm.weight == nullptr) return;
    for (int i = 8 * thread(); i < source.width; i += 8 * kBlockThreads) prefetch(source.norm.weight + i);
  }

 private:
  static constexpr int kLoads = 2;
  static constexpr int kStride = 4 * kBlockThreads;
  static constexpr int kRound = kLoads * kStride;

  template <class Add>
  QUERN_DEVICE float own_sum(const Add& add) const {
    float sum = 0;
    for (int start = 4 * thread(); start < source_.width; start += kRound) {
      Four x[kLoads];
      QUERN_UNROLL
      for (int i = 0; i < kLoads; ++i)
        x[i] = load_four(row_ + start + i * kStride, source_.width - start - i * kStride);
      QUERN_UNROLL
      for (int i = 0; i < 4 * kLoads; ++i) {
        if (start + i / 4 * kStride + i % 4 < source_.width) sum = add(x[i / 4].at[i % 4], sum);
      }
    }
    return sum;
  }

  QUERN_DEVICE Four normed(int column, int count) const {
    const NormArgs& norm = source_.norm;
    Four x = load_four(row_ + column, count);
    if (!norm.present) return x;
    QUERN_UNROLL
    for (int i = 0; i < 4; ++i) x.at[i] = i < count ? (x.at[i] - mean_) * factor_ : 0;
    if (norm.weight != nullptr) x = times(x, load_four(norm.weight + column, count));
    return norm.bias != nullptr ? plus(x, load_four(norm.bias + column, count)) : x;
  }

  const Source& source_;
  const float* row_;
  float mean_ = 0;
  float factor_ = 1;
};

struct Quantize {
  using Args = QuantizeArgs;
  using Shared = BlockTeam;

  QUERN_DEVICE static void run(const Args& args, Shared& team) {
    const int row = blockIdx.x;
    const Inputs& inputs = args.inputs[blockIdx.y];
    const int head = blockIdx.z;
    if (row >= args.batch->count * args.rows_per_token || head >= inputs.heads) return;
    RowQuantizer::prefetch_weights(args.source);
    wait_for_inputs();
    RowQuantizer(args.source, row, team).write(inputs, head, row_of(inputs, row, head), chunk_bytes_of(inputs));
  }
};

}  // namespace quern::gpu
