// Intel from Haswell, and AMD from Excavator.
#include "backends/cpu/isa/prelude.h"

#if defined(__x86_64__)
namespace quern::cpu {

QUERN_TARGET_BEGIN("avx2,fma,f16c")
namespace {
constexpr bool kFourByteDot = false;
#include "backends/cpu/isa/x86_256.h"
// The kernels are built on the above.
#include "backends/cpu/kernels/table.h"
}  // namespace
QUERN_TARGET_END

const Kernels& avx2_kernels() { return kTable; }

}  // namespace quern::cpu
#endif
