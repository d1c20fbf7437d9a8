// Any 64-bit Arm CPU, such as the Cortex-A53 and A72.
#include "backends/cpu/isa/prelude.h"

#if defined(__aarch64__)
namespace quern::cpu {

namespace {
#include "backends/cpu/isa/arm_neon.h"
// The kernels are built on the above.
#include "backends/cpu/kernels/table.h"
}  // namespace

const Kernels& neon_kernels() { return kTable; }

}  // namespace quern::cpu
#endif
