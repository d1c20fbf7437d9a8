// Intel's servers from Sapphire Rapids. It is the avx512-vnni ISA, and each core may sum a macro tile on its tile unit
// instead.
#include "base/os/amx.h"

#include "backends/cpu/isa/prelude.h"

#if defined(__x86_64__)
namespace quern::cpu {

QUERN_TARGET_BEGIN("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")
namespace {
constexpr bool kFourByteDot = true;
#include "backends/cpu/isa/x86_512.h"

// In assembly, since GCC's intrinsics take a tile's number only as a literal. This also zeroes every tile.
QUERN_INLINE void configure_tiles(const std::array<uint8_t, 8>& rows, const std::array<uint16_t, 8>& row_bytes) {
  struct alignas(64) {
    uint8_t palette = 1;
    uint8_t reserved[15] = {};
    uint16_t row_bytes[16] = {};
    uint8_t rows[16] = {};
  } config;
  std::memcpy(config.row_bytes, &row_bytes, sizeof row_bytes);
  std::memcpy(config.rows, &rows, sizeof rows);
  asm volatile("ldtilecfg %0" : : "m"(config));
}
QUERN_INLINE void release_tiles() { asm volatile("tilerelease"); }

template <int kTile>
QUERN_INLINE void zero_tile() {
  asm volatile("tilezero %%tmm%c0" : : "i"(kTile));
}
template <int kTile>
QUERN_INLINE void load_tile(const void* from, int64_t stride) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
}
template <int kTile>
QUERN_INLINE void store_tile(void* to, int64_t stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(kTile) : "memory");
}
// Inputs are signed.
template <int kSums, int kInputs, int kWeights, bool kUnsignedWeights>
QUERN_INLINE void multiply_tiles() {
  if constexpr (kUnsignedWeights) {  // NOLINT(bugprone-branch-clone): the assembly differs
    asm volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kInputs), "i"(kWeights));
  } else {
    asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kInputs), "i"(kWeights));
  }
}

// The kernels are built on the above.
#include "backends/cpu/kernels/amx_macro_tile.h"
}  // namespace
QUERN_TARGET_END

const Kernels& amx_kernels() {
  static const Kernels table = with_amx(avx512_vnni_kernels(), [] {
    static const bool granted = request_amx();
    return granted;
  });
  return table;
}

}  // namespace quern::cpu
#endif
