// The ISAs that the kernel tests compare.
#pragma once

#include <vector>

#include "backends/cpu/kernels.h"

namespace quern::cpu {

const Kernels& software_avx_vnni_kernels();
const Kernels& software_avx512_kernels();
const Kernels& software_avx512_vnni_kernels();
const Kernels& software_avx512_bf16_kernels();
const Kernels& software_amx_kernels();

// Portable first. An ISA that this CPU lacks has its instructions done in software, if there is such a version.
inline std::vector<Isa> testable_isas() {
  std::vector<Isa> testable;
  for (Isa isa : isas()) {
#if defined(__x86_64__)
    if (!isa.supported) {
      isa.kernels = isa.name == "avx-vnni"      ? software_avx_vnni_kernels
                    : isa.name == "avx512"      ? software_avx512_kernels
                    : isa.name == "avx512-vnni" ? software_avx512_vnni_kernels
                    : isa.name == "avx512-bf16" ? software_avx512_bf16_kernels
                    : isa.name == "amx"         ? software_amx_kernels
                                                : nullptr;
    }
    if (isa.kernels != nullptr) testable.push_back(isa);
#else
    if (isa.supported) testable.push_back(isa);
#endif
  }
  return testable;
}

}  // namespace quern::cpu
