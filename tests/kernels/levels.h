// The levels that the kernel tests compare.
#pragma once

#include <vector>

#include "backends/cpu/kernels.h"

namespace quern::cpu {

const Kernels& software_avx_vnni_kernels();
const Kernels& software_avx512_kernels();
const Kernels& software_avx512_vnni_kernels();

// Portable first. A level that this CPU lacks has its instructions done in software, if there is such a version.
inline std::vector<Level> testable_levels() {
  std::vector<Level> testable;
  for (Level level : levels()) {
#if defined(__x86_64__)
    if (!level.supported) {
      level.kernels = level.name == "avx-vnni"      ? software_avx_vnni_kernels
                      : level.name == "avx512"      ? software_avx512_kernels
                      : level.name == "avx512-vnni" ? software_avx512_vnni_kernels
                                                    : nullptr;
    }
    if (level.kernels != nullptr) testable.push_back(level);
#else
    if (level.supported) testable.push_back(level);
#endif
  }
  return testable;
}

}  // namespace quern::cpu
