#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kDbrx("dbrx", [](Maker& m) {
  m.start("dbrx", {.head = kNarrowHead, .norms = Outline::kLayerWithoutBias});
  m.real("attention.clamp_kqv", 1);
  while (m.next_layer({"attn_norm", "attn_output_norm"})) {
    m.fused_attention();
    m.experts(kWidth, kHidden);
  }
});

}  // namespace quern::test::recipes
