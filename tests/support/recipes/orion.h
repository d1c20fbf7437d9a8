#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kOrion("orion", [](Maker& m) {
  m.start("orion", {.head = kNarrowHead, .norms = Outline::kLayer});
  while (m.next_layer()) {
    m.attention();
    m.feed_forward();
  }
});

}  // namespace quern::test::recipes
