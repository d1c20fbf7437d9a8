#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kMistral3("mistral3", [](Maker& m) {
  m.start("mistral3");
  m.yarn();
  m.real("rope.scaling.yarn_log_multiplier", 1);
  m.real("attention.temperature_scale", 0.5F);
  while (m.next_layer()) {
    m.attention();
    m.feed_forward();
  }
});

}  // namespace quern::test::recipes
