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

bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

// The registers that the operating system saves, as XCR0 lists them.
unsigned saved_registers() {
  unsigned low = 0;
  if (has_all(Leaf(1, 0).ecx, bit_OSXSAVE)) asm volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
}

// Not by __builtin_cpu_supports, which finds nothing with zig's runtime library.
void add_x86_isas(std::vector<Isa>& all) {
  constexpr unsigned kYmmState = 0x06;
  constexpr unsigned kZmmState = 0xE6;
  constexpr unsigned kAmxTileAndInt8 = 3 << 24;
  const Leaf extended(7, 0);
  const unsigned more = extended.eax >= 1 ? Leaf(7, 1).eax : 0;
  const bool avx2 = has_all(saved_registers(), kYmmState) && has_all(Leaf(1, 0).ecx, bit_AVX | bit_FMA | bit_F16C) &&
                    has_all(extended.ebx, bit_AVX2);
  const bool avx_vnni = avx2 && has_all(more, bit_AVXVNNI);
  const bool avx512 = avx2 && has_all(saved_registers(), kZmmState) &&
                      has_all(extended.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
  const bool avx512_vnni = avx512 && has_all(extended.ecx, bit_AVX512VNNI);
  // On Intel's cores vdpbf16ps is slower than the two multiply-adds that it stands for.
  const bool avx512_bf16 = avx512_vnni && has_all(more, bit_AVX512BF16) && Leaf(0, 0).ebx == signature_AMD_ebx;
  const bool amx = avx512_vnni && has_all(extended.edx, kAmxTileAndInt8);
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
