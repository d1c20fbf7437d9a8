// AMD from Zen 4: as avx512-vnni, but BF16 products take two columns in each instruction.
#include "backends/cpu/isa/prelude.h"

#if defined(__x86_64__)
namespace quern::cpu {

QUERN_TARGET_BEGIN("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx512bf16")
namespace {
constexpr bool kFourByteDot = true;
#include "backends/cpu/isa/x86_512.h"

QUERN_INLINE void store_shorts(void* to, Words words) {
  store(to, _mm512_maskz_cvtepi32_epi16(kAll, bits_as<__m512i>(words)));
}
QUERN_INLINE Floats add_pair_products(Floats sums, Words weights, Ints inputs) {
  return _mm512_dpbf16_ps(sums, bits_as<__m512bh>(weights), bits_as<__m512bh>(inputs));
}

// The kernels are built on the above.
#include "backends/cpu/kernels/bf16_tile.h"
}  // namespace
QUERN_TARGET_END

const Kernels& avx512_bf16_kernels() {
  static const Kernels table = [] {
    Kernels kernels = avx512_vnni_kernels();
    kernels.of(WeightType::kBF16) = kBf16Kernels;
    return kernels;
  }();
  return table;
}

}  // namespace quern::cpu
#endif
