// Byte products at either width. They are in assembly because compilers regroup a chain of integer additions into a
// tree, which needs more registers than a tile leaves free.
#pragma once

// VNNI also has a dot product of 16-bit pairs.
constexpr bool kWordDot = kFourByteDot;

// Makes the compiler finish a sum here, for the same reason.
template <class Vector>
QUERN_INLINE void settle(Vector& sums) {
  asm("" : "+v"(sums));
}
// The same, and it may not drop or move the work that led there.
QUERN_INLINE void hide(Ints& ints) { asm volatile("" : "+v"(ints)); }

// Adds the products of unsigned `codes` and signed `inputs`: all four to the lane with VNNI, else two to each half of
// it.
QUERN_INLINE void add_byte_products(Ints& sums, Words codes, Ints inputs) {
  if constexpr (!kFourByteDot) {
    // The addition is left to the compiler, which drops it where the sums start from zero.
    Shorts products;
    asm("vpmaddubsw %2, %1, %0" : "=v"(products) : "v"(codes), "v"(inputs));
    sums = bits_as<Ints>(bits_as<Shorts>(sums) + products);
    settle(sums);
  } else if constexpr (kLanes == 8) {  // NOLINT(bugprone-branch-clone): the assembly differs
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(codes), "v"(inputs));
  } else {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(codes), "v"(inputs));
  }
}

QUERN_INLINE void add_short_products(Ints& sums, Ints a, Ints b) {
  if constexpr (!kWordDot) {
    sums += short_products(a, b);
  } else if constexpr (kLanes == 8) {  // NOLINT(bugprone-branch-clone): the assembly differs
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  } else {
    asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  }
}
