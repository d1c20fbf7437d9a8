// What ISAs/x86_256.h, x86_512.h and x86_products.h supply, as plain loops. With them any CPU can run the kernels in
// the shape that an x86 ISA gives them. The including file sets kLanes and kFourByteDot.
#pragma once

constexpr Vectors kVectorKind = Vectors::kX86;
constexpr int kRegisters = 2 * kLanes;
constexpr bool kWordDot = kFourByteDot;

#include "backends/cpu/kernels/vector.h"

template <class Element>
using Lanes = std::array<Element, sizeof(Ints) / sizeof(Element)>;

// The vector whose element i is `element(i)`.
template <class Vector, class Element>
Vector made_of(const auto& element) {
  Lanes<Element> lanes;
  for (size_t i = 0; i < lanes.size(); ++i) lanes[i] = static_cast<Element>(element(i));
  return bits_as<Vector>(lanes);
}

Floats fma(Floats a, Floats b, Floats c) {
  return made_of<Floats, float>([&](int i) { return std::fma(a[i], b[i], c[i]); });
}

Words load_shorts(const void* from) {
  return made_of<Words, uint32_t>([&](int i) { return read_as<uint16_t>(static_cast<const uint8_t*>(from) + 2 * i); });
}
Floats load_f16(const void* from) { return f16_to_floats(load_shorts(from)); }
void store_f16(void* to, Floats floats) {
  for (int i = 0; i < kLanes; ++i) write_as(static_cast<uint16_t*>(to) + i, float_to_f16(floats[i]));
}

Ints load_signed_bytes(const void* from) {
  return made_of<Ints, int32_t>([&](int i) { return (static_cast<const uint8_t*>(from)[i] ^ 128) - 128; });
}
void store_signed_bytes(void* to, Ints ints) {
  for (int i = 0; i < kLanes; ++i) static_cast<int8_t*>(to)[i] = static_cast<int8_t>(ints[i]);
}

Floats load_first(const float* from, int count) {
  return made_of<Floats, float>([&](int i) { return i < count ? from[i] : 0.0F; });
}
void store_first(float* to, Floats floats, int count) { std::memcpy(to, &floats, count * sizeof(float)); }

// vpshufb
Words look_up(const void* sixteen_bytes, Words indices) {
  const auto index = bits_as<Lanes<uint8_t>>(indices);
  return made_of<Words, uint8_t>(
      [&](int i) { return index[i] < 128 ? static_cast<const uint8_t*>(sixteen_bytes)[index[i] % 16] : 0; });
}

template <size_t kEntries>
Words look_up_pairs(const std::array<uint16_t, kEntries>& table, Words indices) {
  const auto index = bits_as<Shorts>(indices);
  return made_of<Words, uint16_t>([&](int i) { return table[index[i] % kEntries]; });
}

// vpmaddwd and vpdpwssd
Ints short_products(Ints a, Ints b) { return (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16); }
void add_short_products(Ints& sums, Ints a, Ints b) { sums += short_products(a, b); }

// vpdpbusd, or vpmaddubsw, which saturates, and vpaddw
void add_byte_products(Ints& sums, Words codes, Ints inputs) {
  const auto left = bits_as<Lanes<uint8_t>>(codes);
  const auto right = bits_as<Lanes<int8_t>>(inputs);
  const auto two = [&](int i) { return left[2 * i] * right[2 * i] + left[2 * i + 1] * right[2 * i + 1]; };
  if constexpr (kFourByteDot) {
    sums += made_of<Ints, int32_t>([&](int i) { return two(2 * i) + two(2 * i + 1); });
  } else {
    sums = bits_as<Ints>(bits_as<Shorts>(sums) +
                         made_of<Shorts, int16_t>([&](int i) { return std::clamp(two(i), -32768, 32767); }));
  }
}

template <class Vector>
void settle(Vector& /*sums*/) {}
void hide(Ints& /*ints*/) {}
