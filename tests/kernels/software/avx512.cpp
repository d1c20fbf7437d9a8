#include "backends/cpu/isa/prelude.h"
#include "kernels/isas.h"

namespace quern::cpu {
namespace {
constexpr int kLanes = 16;
constexpr bool kFourByteDot = false;
#include "kernels/software/instructions.h"
// The kernels are built on the above.
#include "backends/cpu/kernels/table.h"
}  // namespace

const Kernels& software_avx512_kernels() { return kTable; }

}  // namespace quern::cpu
