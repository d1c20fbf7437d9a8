#pragma once

#include "support/maker.h"
#include "support/recipes/lfm2.h"

namespace quern::test::recipes {

inline const Recipe kLfm3("lfm3", [](Maker& m) {
  m.start("lfm3", {.layers = 3, .tied = true});
  m.window();
  m.list("attention.head_count_kv", {0, kKvHeads, kKvHeads});
  m.model.set("attention.sliding_window_pattern", std::vector<bool>{false, true, false});
  m.real("rope.freq_base_swa", 100);
  m.numbers("rope_freqs.weight", {kHead / 2}, 2, 1);
  while (m.next_layer_of_four_norms()) {
    if (m.index == 0) {
      short_convolution(m, 7);
    } else {
      m.attention();
      m.qk_norms();
      m.matrix("attn_gate", kWidth, kHeads);
    }
    m.feed_forward();
  }
});

}  // namespace quern::test::recipes
