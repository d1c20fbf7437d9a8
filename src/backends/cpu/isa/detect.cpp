#include <string>
#include <vector>

#include "backends/cpu/isa/prelude.h"
#include "base/error.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace quern::cpu {
namespace {

#if defined(__x86_64__)
struct Leaf {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;

  Leaf(unsigned leaf, unsigned subleaf) { __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx); }
};

void add_x86_isas(std::vector<Isa>& all) {
  // The compiler's checks include whether the operating system saves the registers. Not every compiler has one for F16C
  // or AVX-VNNI, which use the same registers as AVX2.
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && (Leaf(1, 0).ecx & bit_F16C) != 0;
  const bool avx_vnni = avx2 && Leaf(7, 0).eax >= 1 && (Leaf(7, 1).eax & bit_AVXVNNI) != 0;
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  const bool avx512_vnni = avx512 && __builtin_cpu_supports("avx512vnni");
  // On Intel's cores vdpbf16ps is slower than the two multiply-adds that it stands for.
  const bool avx512_bf16 = avx512_vnni && __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd");
  constexpr unsigned kAmxTileAndInt8 = 3 << 24;
  const bool amx = avx512_vnni && (Leaf(7, 0).edx & kAmxTileAndInt8) == kAmxTileAndInt8;
  all.push_back({"avx2", avx2, avx2_kernels});
  all.push_back({"avx-vnni", avx_vnni, avx_vnni_kernels});
  all.push_back({"avx512", avx512, avx512_kernels});
  all.push_back({"avx512-vnni", avx512_vnni, avx512_vnni_kernels});
  all.push_back({"avx512-bf16", avx512_bf16, avx512_bf16_kernels});
  all.push_back({"amx", amx, amx_kernels});
}
#elif defined(__aarch64__)
void add_arm_isas(std::vector<Isa>& all) {
  const ArmFeatures has = arm_features();
  const bool i8mm = has.dotprod && has.i8mm;
  all.push_back({"neon", true, neon_kernels});
  all.push_back({"dotprod", has.dotprod, dotprod_kernels});
  all.push_back({"i8mm", i8mm, i8mm_kernels});
#if defined(QUERN_SME)
  all.push_back({"sme", i8mm && has.sme, sme_kernels});
  all.push_back({"sme2", i8mm && has.sme2, sme2_kernels});
#endif
}
#endif

}  // namespace

std::span<const Isa> isas() {
  static const std::vector<Isa> all = [] {
    std::vector<Isa> found = {{"portable", true, portable_kernels}};
#if defined(__x86_64__)
    add_x86_isas(found);
#elif defined(__aarch64__)
    add_arm_isas(found);
#endif
    return found;
  }();
  return all;
}

const Isa& best_isa(std::string_view cap) {
  const Isa* best = isas().data();
  std::string names;
  for (const Isa& isa : isas()) {
    if (isa.supported) best = &isa;
    if (isa.name == cap) return *best;
    names += (names.empty() ? "" : ", ") + std::string(isa.name);
  }
  if (!cap.empty()) fail("unknown instruction set \"{}\"; the choices are {}", cap, names);
  return *best;
}

}  // namespace quern::cpu
