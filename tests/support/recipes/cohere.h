#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kCommandR("command_r", [](Maker& m) {
  m.start("command-r", {.tied = true, .head = kNarrowHead, .norms = Outline::kLayerWithoutBias});
  m.real("logit_scale", 0.75F);
  while (m.next_layer({"attn_norm"})) {
    m.attention();
    m.feed_forward();
  }
});

inline const Recipe kCohere2("cohere2", [](Maker& m) {
  m.start("cohere2", {.layers = 4, .tied = true, .head = kNarrowHead, .norms = Outline::kLayerWithoutBias});
  m.window();
  m.real("logit_scale", 0.75F);
  while (m.next_layer({"attn_norm"})) {
    m.attention();
    m.feed_forward();
  }
});

}  // namespace quern::test::recipes
