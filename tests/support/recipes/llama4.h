#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline void llama4(Maker& m) {
  m.start("llama4", {.layers = 4});
  m.sizes({{"interleave_moe_layer_step", 2}});
  while (m.next_layer()) {
    m.attention();
    if (m.index % 2 == 0) {
      m.feed_forward();
    } else {
      m.experts();
      m.feed_forward("_shexp", kExpertHidden);
    }
  }
}

inline const Recipe kLlama4("llama4", llama4);

// llama.cpp takes these lengths to be 8,192 whatever the file says.
inline const Recipe kLlama4ShortChunks(
    "llama4_short_chunks",
    [](Maker& m) {
      llama4(m);
      m.window();
      m.real("attention.temperature_scale", 0.5F);
      m.sizes({{"attention.temperature_length", kOriginalContext}});
    },
    Recipe::kThorough);

}  // namespace quern::test::recipes
