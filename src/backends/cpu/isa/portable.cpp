// Any CPU. This ISA defines the bits that the others must give.
#include "backends/cpu/isa/prelude.h"

namespace quern::cpu {
namespace {

constexpr Vectors kVectorKind = Vectors::kPortable;
constexpr bool kFourByteDot = false;
constexpr bool kWordDot = false;
constexpr int kLanes = 4;
constexpr int kRegisters = 16;

#include "backends/cpu/kernels/vector.h"

#if defined(__FP_FAST_FMAF) || defined(__aarch64__)
QUERN_INLINE Floats fma(Floats a, Floats b, Floats c) {
  for (int i = 0; i < kLanes; ++i) c[i] = std::fma(a[i], b[i], c[i]);
  return c;
}
#else
Floats fma_by_library(Floats a, Floats b, Floats c) {
  for (int i = 0; i < kLanes; ++i) c[i] = std::fma(a[i], b[i], c[i]);
  return c;
}

// The product is exact as a double, but the sum is then rounded twice. That can differ from one rounding only if the
// double lies halfway between two floats. Only then, and for the smallest floats, is the slow std::fma called.
Floats fma(Floats a, Floats b, Floats c) {
  using Doubles = double __attribute__((vector_size(32)));
  using Longs = uint64_t __attribute__((vector_size(32)));
  const Doubles product = __builtin_convertvector(a, Doubles) * __builtin_convertvector(b, Doubles);
  const Doubles sum = product + __builtin_convertvector(c, Doubles);
  const Floats rounded = __builtin_convertvector(sum, Floats);
  const Words dropped = __builtin_convertvector(__builtin_bit_cast(Longs, sum), Words) << 3;  // 29 bits
  const Ints size = bits_as<Ints>(rounded) & 0x7FFFFFFF;
  const Ints high = __builtin_convertvector(__builtin_bit_cast(Longs, sum) >> 32, Ints) & 0x7FFFFFFF;
  const auto doubt = bits_as<Pairs>((dropped == 0x80000000) | ((size <= 0x00800000) & (high != 0)));
  return (doubt[0] | doubt[1]) == 0 ? rounded : fma_by_library(a, b, c);
}
#endif

QUERN_INLINE Words load_shorts(const void* from) {
  using Four = uint16_t __attribute__((vector_size(8)));
  return __builtin_convertvector(load<Four>(from), Words);
}

QUERN_INLINE Floats load_f16(const void* from) { return f16_to_floats(load_shorts(from)); }

void store_f16(void* to, Floats floats) {
  for (int i = 0; i < kLanes; ++i) write_as(static_cast<uint16_t*>(to) + i, float_to_f16(floats[i]));
}

QUERN_INLINE Ints load_signed_bytes(const void* from) {
  using Four = int8_t __attribute__((vector_size(4)));
  return __builtin_convertvector(load<Four>(from), Ints);
}

QUERN_INLINE void store_signed_bytes(void* to, Ints ints) {
  for (int i = 0; i < kLanes; ++i) static_cast<int8_t*>(to)[i] = static_cast<int8_t>(ints[i]);
}

Floats load_first(const float* from, int count) {
  Floats floats{};
  std::memcpy(&floats, from, count * sizeof(float));
  return floats;
}

void store_first(float* to, Floats floats, int count) { std::memcpy(to, &floats, count * sizeof(float)); }

Words look_up(const void* sixteen_bytes, Words indices) {
  uint8_t bytes[16];
  store(bytes, indices);
  for (uint8_t& byte : bytes) byte = static_cast<const uint8_t*>(sixteen_bytes)[byte];
  return load<Words>(bytes);
}

QUERN_INLINE Ints short_products(Ints a, Ints b) { return (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16); }

QUERN_INLINE void add_short_products(Ints& sums, Ints a, Ints b) { sums += short_products(a, b); }

QUERN_INLINE void add_byte_products(Ints& sums, Words codes, Ints inputs) {
  using Signed = int16_t __attribute__((vector_size(16)));
  const auto even = bits_as<Shorts>(bits_as<Signed>(inputs) << 8 >> 8);
  const auto odd = bits_as<Shorts>(bits_as<Signed>(inputs) >> 8);
  sums = bits_as<Ints>(bits_as<Shorts>(sums) + (bits_as<Shorts>(codes) & 255) * even +
                       (bits_as<Shorts>(codes) >> 8) * odd);
}

QUERN_INLINE void settle(Ints& /*sums*/) {}
QUERN_INLINE void hide(Ints& ints) { asm volatile("" : "+m"(ints)); }

#include "backends/cpu/kernels/table.h"

}  // namespace

const Kernels& portable_kernels() { return kTable; }

}  // namespace quern::cpu
