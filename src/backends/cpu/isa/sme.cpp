// Arm with a matrix unit: Apple's M4 and later, and the C1 cores. It is the i8mm ISA, and a thread that holds a unit
// may sum a macro tile there instead.
#include "backends/cpu/isa/prelude.h"

#if defined(QUERN_SME)
namespace quern::cpu {
namespace {

#include "backends/cpu/isa/arm_neon.h"
// The kernels are built on the above.
#include "backends/cpu/kernels/format_list.h"
#include "backends/cpu/kernels/sme_macro_tile.h"

template <bool kSme2>
Kernels with_unit() {
  Kernels kernels = i8mm_kernels();
  kernels.unit = {.is_usable = sme_is_usable, .scratch_bytes = sme_scratch_bytes()};
  for_each_format([&]<class Format>(WeightType type, Format /*format*/) {
    if constexpr (kIsFloat<Format>) {
      kernels.of(type).on_unit = sum_floats_on_unit<Format, kSme2>;
    } else if constexpr (Format::kCoding.group_scales != Coding::kFloats) {
      kernels.of(type).on_unit = sum_blocks_on_unit<Format, kSme2>;
    }
  });
  return kernels;
}

}  // namespace

const Kernels& sme_kernels() {
  static const Kernels table = with_unit<false>();
  return table;
}

const Kernels& sme2_kernels() {
  static const Kernels table = with_unit<true>();
  return table;
}

}  // namespace quern::cpu
#endif
