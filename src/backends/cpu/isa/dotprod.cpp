// Arm from the Cortex-A55 and A75, Neoverse N1 and Apple's M1.
#include "backends/cpu/isa/prelude.h"

#if defined(__aarch64__)
#define QUERN_SDOT
namespace quern::cpu {

QUERN_TARGET_BEGIN("arch=armv8.2-a+dotprod")
namespace {
#include "backends/cpu/isa/arm_neon.h"
// The kernels are built on the above.
#include "backends/cpu/kernels/table.h"
}  // namespace
QUERN_TARGET_END

const Kernels& dotprod_kernels() { return kTable; }

}  // namespace quern::cpu
#endif
