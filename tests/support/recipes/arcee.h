#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kArcee("arcee", [](Maker& m) {
  m.start("arcee");
  m.yarn();
  while (m.next_layer()) {
    m.attention();
    m.ungated_feed_forward();
  }
});

}  // namespace quern::test::recipes
