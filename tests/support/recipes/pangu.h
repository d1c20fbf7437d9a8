#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kPanguEmbedded("pangu_embedded", [](Maker& m) {
  m.start("pangu-embedded");
  while (m.next_layer()) {
    m.attention();
    m.qkv_biases();
    m.biases({"attn_output"});
    m.feed_forward();
  }
});

}  // namespace quern::test::recipes
