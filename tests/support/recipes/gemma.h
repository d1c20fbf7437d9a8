#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kGemma("gemma", [](Maker& m) {
  m.start("gemma", {.tied = true});
  while (m.next_layer()) {
    m.attention();
    m.feed_forward();
  }
});

inline const Recipe kGemma2(
    "gemma2",
    [](Maker& m) {
      m.start("gemma2", {.tied = true});
      m.window();
      m.real("attn_logit_softcapping", 2);
      m.real("final_logit_softcapping", 3);
      while (m.next_layer_of_four_norms()) {
        m.attention();
        m.feed_forward();
      }
    },
    Recipe::kThorough);

}  // namespace quern::test::recipes
