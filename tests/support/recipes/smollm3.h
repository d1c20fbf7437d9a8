#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kSmollm3("smollm3", [](Maker& m) {
  m.start("smollm3", {.layers = 4, .tied = true});
  while (m.next_layer()) {
    m.attention();
    m.feed_forward();
  }
});

}  // namespace quern::test::recipes
