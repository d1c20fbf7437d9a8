#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kMaincoder("maincoder", [](Maker& m) {
  m.start("maincoder", {.tied = true});
  while (m.next_layer()) {
    m.attention();
    m.qk_norms();
    m.feed_forward();
  }
});

}  // namespace quern::test::recipes
