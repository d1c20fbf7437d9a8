// Arm from the Cortex-A510 and A710, Neoverse V1 and Apple's M2. It is the dotprod ISA with other tiles for prompts.
#include "backends/cpu/isa/prelude.h"

#if defined(__aarch64__)
#define QUERN_SDOT
namespace quern::cpu {
namespace {

QUERN_TARGET_BEGIN("arch=armv8.2-a+dotprod+i8mm")
#include "backends/cpu/isa/arm_neon.h"
// The kernels are built on the above.
#include "backends/cpu/kernels/format_list.h"
#include "backends/cpu/kernels/paired_tile.h"
QUERN_TARGET_END

template <class Format>
void use_paired_tiles(MatrixKernels& kernels) {
  constexpr Coding kCoding = panel_coding<Format>();
  if (kPanelOnly<Format>) kernels.few = kernels.many;
  // Pairing a panel costs about as much as one tile, and each tile then saves a third.
  kernels.few_tokens = std::max(kernels.few_tokens, 3 * kernels.tile_tokens);
  kernels.many = {expand_paired<Format>,
                  {PairedTile<kCoding, 1>::multiply, PairedTile<kCoding, 2>::multiply, PairedTile<kCoding, 3>::multiply,
                   PairedTile<kCoding, 4>::multiply}};
  kernels.panel_bytes = std::max<int>(kernels.panel_bytes, kernels.slice_blocks * sizeof(PairedBlock<kCoding>));
}

}  // namespace

const Kernels& i8mm_kernels() {
  static const Kernels table = [] {
    Kernels kernels = dotprod_kernels();
    for_each_format([&]<class Format>(WeightType type, Format /*format*/) {
      if constexpr (!kIsFloat<Format>) use_paired_tiles<Format>(kernels.of(type));
    });
    return kernels;
  }();
  return table;
}

}  // namespace quern::cpu
#endif
