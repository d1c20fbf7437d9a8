// Lays out what a search found as a format's bytes; parts.cpp describes each layout.
// `index` says which of the super-block's blocks is wanted, and is 0 for the formats whose block is the whole
// super-block.
#pragma once

#include "formats/encode/search.h"

namespace quern::encode {

void pack_q4_0(const Fit& fit, int index, uint8_t* block);  // IQ4_NL's layout too
void pack_q4_1(const Fit& fit, int index, uint8_t* block);
void pack_q5_0(const Fit& fit, int index, uint8_t* block);
void pack_q5_1(const Fit& fit, int index, uint8_t* block);
void pack_q2_k(const Fit& fit, int index, uint8_t* block);
void pack_q3_k(const Fit& fit, int index, uint8_t* block);
void pack_q4_k(const Fit& fit, int index, uint8_t* block);
void pack_q5_k(const Fit& fit, int index, uint8_t* block);
void pack_q6_k(const Fit& fit, int index, uint8_t* block);
void pack_iq4_xs(const Fit& fit, int index, uint8_t* block);

}  // namespace quern::encode
