#include "backends/cpu/isa/prelude.h"
#include "kernels/isas.h"

namespace quern::cpu {
namespace {
constexpr int kLanes = 16;
constexpr bool kFourByteDot = true;
#include "kernels/software/instructions.h"

void store_shorts(void* to, Words words) {
  for (int i = 0; i < kLanes; ++i) write_as<uint16_t>(static_cast<uint16_t*>(to) + i, words[i]);
}

// vdpbf16ps adds the high halves' product first, and takes subnormal numbers for zero.
Floats add_pair_products(Floats sums, Words weights, Ints inputs) {
  const auto flushed = [](Words bits) { return bits_as<Floats>((bits & 0x7F800000) == 0 ? bits & 0x80000000 : bits); };
  for (const int shift : {0, 16}) {
    sums = flushed(bits_as<Words>(
        fma(flushed(weights << shift & 0xFFFF0000), flushed(bits_as<Words>(inputs) << shift & 0xFFFF0000), sums)));
  }
  return sums;
}

// The kernels are built on the above.
#include "backends/cpu/kernels/bf16_tile.h"
}  // namespace

const Kernels& software_avx512_bf16_kernels() {
  static const Kernels table = [] {
    Kernels kernels = software_avx512_vnni_kernels();
    kernels.of(WeightType::kBF16) = kBf16Kernels;
    return kernels;
  }();
  return table;
}

}  // namespace quern::cpu
