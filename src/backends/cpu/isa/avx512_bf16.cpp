// AMD from Zen 4: as avx512-vnni, but BF16 products take two columns in each instruction. See BF16 in formats.h.
#include "backends/cpu/isa/prelude.h"

#if defined(__x86_64__)
namespace quern::cpu {

QUERN_TARGET_BEGIN("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx512bf16")
namespace {
constexpr bool kFourByteDot = true;
#include "backends/cpu/isa/x86_512.h"
// The kernels are built on the above.
#include "backends/cpu/kernels/block_tile.h"

// A band's slice is then 16 KB, as for the other types.
constexpr int kColumns = kSliceColumns / 2;
constexpr int kInputBytes = 2 * kColumns;

void round_to_f16(const float* in, int count, uint8_t* out, int64_t slice_stride) {
  for (int i = 0; i < count; i += kLanes) {
    const Words rounded = BF16::rounded(load_up_to(in + i, count - i));
    store(out + i / kColumns * slice_stride + i % kColumns * 2,
          _mm512_maskz_cvtepi32_epi16(kAll, bits_as<__m512i>(rounded >> 16)));
  }
}

template <int kTokens>
void multiply_pairs(const Tile& tile) {
  constexpr int kBlockPairs = kFloatBlock / 2;
  TileSums<kTokens, true> sums(tile.sums);
  const uint8_t* ahead = tile.ahead;
  for (int block = 0; block < tile.blocks; ++block) {
    ahead = fetch_lines(ahead, tile.ahead_lines);
    QUERN_ROLLED
    for (int pair = block * kBlockPairs; pair < (block + 1) * kBlockPairs; ++pair) {
      const Words weights[kBandVectors] = {BF16::pair({tile.weights, 0}, pair), BF16::pair({tile.weights, 1}, pair)};
      QUERN_UNROLL
      for (int t = 0; t < kTokens; ++t) {
        const Ints inputs = splat_element(tile.input + t * kInputBytes, pair);
        QUERN_UNROLL
        for (int v = 0; v < kBandVectors; ++v)
          sums.held[t][v] = _mm512_dpbf16_ps(sums.held[t][v], bits_as<__m512bh>(weights[v]), bits_as<__m512bh>(inputs));
      }
    }
  }
  sums.finish();
}

}  // namespace
QUERN_TARGET_END

const Kernels& avx512_bf16_kernels() {
  static const Kernels table = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    Kernels kernels = avx512_vnni_kernels();
    kernels.of(WeightType::kBF16) = {.prepare = round_to_f16,
                                     .slice_blocks = kColumns / kFloatBlock,
                                     .input_slice_bytes = kInputBytes,
                                     .tile_tokens = kMaxTileTokens,
                                     .many = {nullptr, {multiply_pairs<kIndex + 1>...}}};
    return kernels;
  }(std::make_integer_sequence<int, kMaxTileTokens>());
  return table;
}

}  // namespace quern::cpu
#endif
