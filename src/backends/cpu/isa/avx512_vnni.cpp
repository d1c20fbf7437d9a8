// Intel's servers from Cascade Lake, and AMD from Zen 4.
#include "backends/cpu/isa/prelude.h"

#if defined(__x86_64__)
namespace quern::cpu {

QUERN_TARGET_BEGIN("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")
namespace {
constexpr bool kFourByteDot = true;
#include "backends/cpu/isa/x86_512.h"
// The kernels are built on the above.
#include "backends/cpu/kernels/table.h"
}  // namespace
QUERN_TARGET_END

const Kernels& avx512_vnni_kernels() { return kTable; }

}  // namespace quern::cpu
#endif
