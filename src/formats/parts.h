// What each block format means: a block as it lies in a GGUF file goes in, and whole numbers and their scales come out.
// Decoders multiply these out, and a back end can lay them out in its own way without rounding anything.
#pragma once

#include <cstdint>

namespace quern::decode {

// Weight i is scale * group_scales[i / 16] * codes[i] + min_scale * group_mins[i / 16].
struct Parts {
  static constexpr int kGroup = 16;
  static constexpr int kMaxWeights = 256;

  float scale = 1;
  float min_scale = 0;
  int group_scales[kMaxWeights / kGroup] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
  int group_mins[kMaxWeights / kGroup] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
  int8_t codes[kMaxWeights];
};

// Each sets the fields that its format has.
using Split = void (*)(const uint8_t* block, Parts& out);

void q4_0(const uint8_t* block, Parts& out);
void q4_1(const uint8_t* block, Parts& out);
void q5_0(const uint8_t* block, Parts& out);
void q5_1(const uint8_t* block, Parts& out);
void q8_0(const uint8_t* block, Parts& out);
void q2_k(const uint8_t* block, Parts& out);
void q3_k(const uint8_t* block, Parts& out);
void q4_k(const uint8_t* block, Parts& out);
void q5_k(const uint8_t* block, Parts& out);
void q6_k(const uint8_t* block, Parts& out);
void iq4_nl(const uint8_t* block, Parts& out);
void iq4_xs(const uint8_t* block, Parts& out);
void iq3_s(const uint8_t* block, Parts& out);
void iq3_xxs(const uint8_t* block, Parts& out);
void iq2_s(const uint8_t* block, Parts& out);
void iq2_xs(const uint8_t* block, Parts& out);
void iq2_xxs(const uint8_t* block, Parts& out);
void iq1_s(const uint8_t* block, Parts& out);
void iq1_m(const uint8_t* block, Parts& out);
void tq1_0(const uint8_t* block, Parts& out);
void tq2_0(const uint8_t* block, Parts& out);
void mxfp4(const uint8_t* block, Parts& out);
void nvfp4(const uint8_t* block, Parts& out);
void q1_0(const uint8_t* block, Parts& out);
void q2_0(const uint8_t* block, Parts& out);

}  // namespace quern::decode
