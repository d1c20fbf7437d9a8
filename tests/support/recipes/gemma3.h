#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kGemma3(
    "gemma3",
    [](Maker& m) {
      m.start("gemma3", {.layers = 3, .tied = true});
      m.sizes({{"attention.sliding_window", kTinyWindow}, {"attention.sliding_window_pattern", 2}});
      m.real("attention.layer_norm_rms_epsilon", 1e-6F);
      m.real("rope.freq_base", 1e6F);
      m.model.set("rope.scaling.type", std::string("linear"));
      m.real("rope.scaling.factor", 8);
      while (m.next_layer_of_four_norms()) {
        m.attention();
        m.qk_norms();
        m.feed_forward();
      }
    },
    Recipe::kThorough);

}  // namespace quern::test::recipes
