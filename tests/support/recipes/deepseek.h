#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kDeepseek("deepseek", [](Maker& m) {
  m.start("deepseek", {.head = kNarrowHead});
  while (m.next_layer()) {
    m.attention();
    m.deepseek_feed_forward(/*sigmoid=*/false);
  }
});

}  // namespace quern::test::recipes
