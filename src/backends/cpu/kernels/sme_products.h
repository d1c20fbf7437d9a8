// The loops that run on an SME unit. A vector there has L lanes of 32 bits, from 4 to 64, and the unit holds four tiles
// of L x L. An outer product adds every pair of lanes of two vectors to a tile: across it lie tokens, and down it rows.
//
// Each loop is one assembly statement that enters and leaves streaming mode, so the compiler never meets that mode, and
// no SVE instruction runs outside it. They read panels, which are runs of whole vectors; see sme_macro_tile.h.
#pragma once

// Entering or leaving streaming mode clears every vector register.
#define QUERN_SME_CLOBBERS                                                                                          \
  "memory", "cc", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15", "x16", "x17", "v0", "v1", "v2", "v3", "v4", \
      "v5", "v6", "v7", "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15", "v16", "v17", "v18", "v19", "v20",    \
      "v21", "v22", "v23", "v24", "v25", "v26", "v27", "v28", "v29", "v30", "v31"

// Within a statement x9 is L, and x10 the number of tokens in the tiles.
#define QUERN_SME_BEGIN                                                                              \
  ".arch_extension sme2\n"                                                                           \
  ".macro load_four a, b, c, d, from\n"                                                              \
  "  .if %c[sme2]\n"                                                                                 \
  "    ld1b {\\a\\().b - \\d\\().b}, pn8/z, [\\from]\n"                                              \
  "  .else\n"                                                                                        \
  "    ldr \\a, [\\from]\n"                                                                          \
  "    ldr \\b, [\\from, #1, mul vl]\n"                                                              \
  "    ldr \\c, [\\from, #2, mul vl]\n"                                                              \
  "    ldr \\d, [\\from, #3, mul vl]\n"                                                              \
  "  .endif\n"                                                                                       \
  "  addvl \\from, \\from, #4\n"                                                                     \
  ".endm\n" /* Loads or stores a tile's sums, a token at a time, from `first` vectors into a row. */ \
  ".macro move_sums instruction, tile, rows, first\n"                                                \
  "  addvl x11, %[sums], #\\first\n"                                                                 \
  "  mov w12, #0\n"                                                                                  \
  "9: \\instruction {\\tile\\().s[w12, 0]}, \\rows, [x11]\n"                                         \
  "  add x11, x11, #%c[stride]\n"                                                                    \
  "  add w12, w12, #1\n"                                                                             \
  "  cmp w12, w10\n"                                                                                 \
  "  b.lt 9b\n"                                                                                      \
  ".endm\n"                                                                                          \
  "smstart\n"                                                                                        \
  "ptrue p0.b\n"                                                                                     \
  ".if %c[sme2]\n"                                                                                   \
  "  ptrue pn8.b\n"                                                                                  \
  ".endif\n"                                                                                         \
  "cntw x9\n"

#define QUERN_SME_END   \
  "smstop\n"            \
  ".purgem load_four\n" \
  ".purgem move_sums\n"

inline int sme_lanes() {
  int64_t bytes = 0;
  asm volatile(".arch_extension sme\nrdsvl %0, #1" : "=r"(bytes));
  return bytes / 4;
}

// Scratch is sized for the length at start-up, which a thread can change. And a caller of the library may have left its
// own tiles in the unit, which it shows by TPIDR2.
inline const int kPlannedLanes = arm_features().sme ? sme_lanes() : 0;
inline bool sme_is_usable() {
  uint64_t saved_tiles = 0;
  asm volatile("mrs %0, S3_3_C13_C0_5" : "=r"(saved_tiles));
  return saved_tiles == 0 && sme_lanes() == kPlannedLanes;
}

struct PanelProduct {
  const uint8_t* weights;
  const uint8_t* inputs;
  float* sums;  // added to
  int64_t rows;
  int64_t tokens;
  int64_t depth;  // in blocks, or for floats in columns
};

// Up to 4 L rows of floats, a tile for each L. An outer product of floats is a fused multiply-add, as on the vectors.
template <bool kSme2>
void sme_float_product(PanelProduct product) {
  asm volatile(QUERN_SME_BEGIN R"(
      mov x8, #0
      .irp part, p1, p2, p3, p4
        whilelt \part\().s, x8, %[rows]
        incw x8
      .endr
  1:  cmp %[tokens], x9
      csel x10, %[tokens], x9, lt
      move_sums ld1w, za0v, p1/z, 0
      move_sums ld1w, za1v, p2/z, 1
      move_sums ld1w, za2v, p3/z, 2
      move_sums ld1w, za3v, p4/z, 3
      mov x16, %[weights]
      lsr x17, %[depth], #2
  2:  load_four z4, z5, z6, z7, %[inputs]
      .irp column, z4, z5, z6, z7
        load_four z0, z1, z2, z3, x16
        fmopa za0.s, p0/m, p0/m, z0.s, \column\().s
        fmopa za1.s, p0/m, p0/m, z1.s, \column\().s
        fmopa za2.s, p0/m, p0/m, z2.s, \column\().s
        fmopa za3.s, p0/m, p0/m, z3.s, \column\().s
      .endr
      subs x17, x17, #1
      b.ne 2b
      move_sums st1w, za0v, p1, 0
      move_sums st1w, za1v, p2, 1
      move_sums st1w, za2v, p3, 2
      move_sums st1w, za3v, p4, 3
      mov x11, #%c[stride]
      madd %[sums], x9, x11, %[sums]
      subs %[tokens], %[tokens], x9
      b.gt 1b
  )" QUERN_SME_END
               : [inputs] "+&r"(product.inputs), [sums] "+&r"(product.sums), [tokens] "+&r"(product.tokens)
               : [weights] "r"(product.weights), [rows] "r"(product.rows), [depth] "r"(product.depth),
                 [stride] "i"(kSumStride * sizeof(float)), [sme2] "i"(int{kSme2})
               : QUERN_SME_CLOBBERS);
}

// Up to L rows of blocks. Tile 0 takes a block's integer sum, or that of its low plane; tile 2 that of its high plane;
// tile 3 its mins' sum, which is exact as a float; and tile 1 holds the float sums.
//
// `add_scaled` is the formats' float operations, for four rows at a time. SME2 addresses four rows that are L / 4
// apart.
template <int kSteps, int kPlanes, int kMinGroups, bool kSme2>
void sme_block_product(PanelProduct product) {
  asm volatile(QUERN_SME_BEGIN R"(
    .macro add_scaled_row tile, row, scale
      mova z0.s, p0/m, za\tile\()h.s[\row, 0]
      .if \tile == 0
        .if %c[planes] == 2
          mova z4.s, p0/m, za2h.s[\row, 0]
          mla z0.s, p0/m, z4.s, z14.s
        .endif
        scvtf z0.s, p0/m, z0.s
      .endif
      fmul z0.s, z0.s, z7.s[\scale]
      mova z1.s, p0/m, za1h.s[\row, 0]
      fmla z1.s, p0/m, z0.s, z15.s
      mova za1h.s[\row, 0], p0/m, z1.s
      add \row, \row, #1
    .endm

    .macro add_scaled tile
      mov w8, #0
      .if !%c[sme2]
        mov w12, #0
        lsr w13, w9, #2
        lsr w14, w9, #1
        add w15, w13, w14
      .endif
  8:  ld1rqw {z7.s}, p0/z, [x16]
      add x16, x16, #16
      .if %c[sme2]
        mova {z0.d - z3.d}, za.d[w8, \tile, vgx4]
        .if \tile == 0
          .if %c[planes] == 2
            mova {z8.d - z11.d}, za.d[w8, 2, vgx4]
            mla z0.s, p0/m, z8.s, z14.s
            mla z1.s, p0/m, z9.s, z14.s
            mla z2.s, p0/m, z10.s, z14.s
            mla z3.s, p0/m, z11.s, z14.s
          .endif
          scvtf {z0.s - z3.s}, {z0.s - z3.s}
        .endif
        fmul z0.s, z0.s, z7.s[0]
        fmul z1.s, z1.s, z7.s[1]
        fmul z2.s, z2.s, z7.s[2]
        fmul z3.s, z3.s, z7.s[3]
        fmla za.s[w8, 1, vgx4], {z0.s - z3.s}, z15.s
      .else
        add_scaled_row \tile, w12, 0
        add_scaled_row \tile, w13, 1
        add_scaled_row \tile, w14, 2
        add_scaled_row \tile, w15, 3
      .endif
      add w8, w8, #4
      cmp w8, w9
      b.lt 8b
    .endm

    .macro add_four_steps tile
      load_four z4, z5, z6, z7, x16
      smopa \tile\().s, p0/m, p0/m, z4.b, z0.b
      smopa \tile\().s, p0/m, p0/m, z5.b, z1.b
      smopa \tile\().s, p0/m, p0/m, z6.b, z2.b
      smopa \tile\().s, p0/m, p0/m, z7.b, z3.b
    .endm

      whilelt p1.s, xzr, %[rows]
      dup z14.s, #256
  1:  cmp %[tokens], x9
      csel x10, %[tokens], x9, lt
      move_sums ld1w, za1v, p1/z, 0
      mov x16, %[weights]
      mov x17, %[depth]
  2:  zero {za0.s, za2.s, za3.s}
      .rept %c[steps] / 4
        load_four z0, z1, z2, z3, %[inputs]
        add_four_steps za0
        .if %c[planes] == 2
          add_four_steps za2
        .endif
      .endr
      ldr z15, [%[inputs]]
      addvl %[inputs], %[inputs], #1
      add_scaled 0
      .rept %c[min_groups]
        ldr z0, [%[inputs]]
        ldr z4, [x16]
        addvl %[inputs], %[inputs], #1
        addvl x16, x16, #1
        .if %c[min_groups] == 1
          fmopa za1.s, p0/m, p0/m, z4.s, z0.s
        .else
          fmopa za3.s, p0/m, p0/m, z4.s, z0.s
        .endif
      .endr
      .if %c[min_groups] > 1
        add_scaled 3
      .endif
      subs x17, x17, #1
      b.ne 2b
      move_sums st1w, za1v, p1, 0
      mov x11, #%c[stride]
      madd %[sums], x9, x11, %[sums]
      subs %[tokens], %[tokens], x9
      b.gt 1b
    .purgem add_scaled_row
    .purgem add_scaled
    .purgem add_four_steps
  )" QUERN_SME_END
               : [inputs] "+&r"(product.inputs), [sums] "+&r"(product.sums), [tokens] "+&r"(product.tokens)
               : [weights] "r"(product.weights), [rows] "r"(product.rows), [depth] "r"(product.depth),
                 [stride] "i"(kSumStride * sizeof(float)), [sme2] "i"(int{kSme2}), [steps] "i"(kSteps),
                 [planes] "i"(kPlanes), [min_groups] "i"(kMinGroups)
               : QUERN_SME_CLOBBERS);
}
