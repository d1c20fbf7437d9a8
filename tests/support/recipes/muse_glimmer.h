#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kMuseGlimmer("muse_glimmer", [](Maker& m) {
  m.start("muse-glimmer", {.layers = 4});
  m.window();
  m.real("logit_scale", 1.5F);
  m.real("final_logit_softcapping", 3);
  while (m.next_layer_of_four_norms()) {
    m.attention();
    m.qk_norms();
    m.matrix("attn_gate", kWidth, kHeads * kHead);
    m.feed_forward();
  }
});

}  // namespace quern::test::recipes
