// An ISA's source file includes the kernels inside a target pragma and an unnamed namespace. Everything that they need
// from outside is included here, before the pragma, so that no shared inline function is compiled for a newer CPU than
// the program may meet.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "backends/cpu/code_pieces.h"
#include "backends/cpu/kernels.h"
#include "base/bits.h"
#include "base/half.h"
#include "base/os/machine.h"
#include "formats/codebooks.h"
#include "formats/decode.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define QUERN_PRAGMA(text) _Pragma(#text)
#if defined(__clang__)
#define QUERN_TARGET_BEGIN(features) \
  QUERN_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define QUERN_TARGET_END QUERN_PRAGMA(clang attribute pop)
#else
#define QUERN_TARGET_BEGIN(features) QUERN_PRAGMA(GCC push_options) QUERN_PRAGMA(GCC target(features))
#define QUERN_TARGET_END QUERN_PRAGMA(GCC pop_options)
#endif

#define QUERN_INLINE [[gnu::always_inline]] inline

// For loops of at most 16 turns over arrays that must end up in registers. Sanitizers would only take longer to
// compile.
#if defined(QUERN_NO_UNROLL)
#define QUERN_UNROLL
#elif defined(__clang__)
#define QUERN_UNROLL QUERN_PRAGMA(clang loop unroll(full))
#else
#define QUERN_UNROLL QUERN_PRAGMA(GCC unroll 16)
#endif
#define QUERN_ROLLED QUERN_PRAGMA(GCC unroll 1)

namespace quern::cpu {

enum class Vectors { kPortable, kX86, kArm };

const Kernels& portable_kernels();
const Kernels& avx2_kernels();
const Kernels& avx_vnni_kernels();
const Kernels& avx512_kernels();
const Kernels& avx512_vnni_kernels();
const Kernels& avx512_bf16_kernels();
const Kernels& amx_kernels();
const Kernels& neon_kernels();
const Kernels& dotprod_kernels();
const Kernels& i8mm_kernels();
const Kernels& sme_kernels();
const Kernels& sme2_kernels();

}  // namespace quern::cpu
