#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline void short_convolution(Maker& m, int taps = 3) {
  m.sizes({{"shortconv.l_cache", taps}});
  m.matrix("shortconv.in_proj", kWidth, 3 * kWidth);
  m.numbers("shortconv.conv.weight", {taps, kWidth}, 0, 0.8F);
  m.matrix("shortconv.out_proj", kWidth, kWidth);
}

inline void lfm2(Maker& m, bool experts, int head = kHead) {
  m.start(experts ? "lfm2moe" : "lfm2", {.layers = 3, .tied = true, .head = head, .last_norm = "token_embd_norm"});
  m.list("attention.head_count_kv", {0, kKvHeads, 0});
  // The dense model is the one that is both recurrent and windowed.
  experts ? m.sizes({{"leading_dense_block_count", 1}, {"expert_gating_func", 2}}) : m.window();
  while (m.next_layer()) {
    if (m.index == 1) {
      m.attention();
      m.qk_norms();
    } else {
      short_convolution(m);
    }
    if (experts && m.index > 0) {
      m.experts();
      m.choice_bias();
    } else {
      m.feed_forward();
    }
  }
}

inline const Recipe kLfm2("lfm2", [](Maker& m) { lfm2(m, false); }, Recipe::kThorough);

inline const Recipe kLfm2moe("lfm2moe", [](Maker& m) { lfm2(m, true); });

inline const Recipe kLfm2Narrow("lfm2_narrow", [](Maker& m) { lfm2(m, false, kNarrowHead); });

inline const Recipe kLfm2moeNarrow("lfm2moe_narrow", [](Maker& m) { lfm2(m, true, kNarrowHead); });

}  // namespace quern::test::recipes
