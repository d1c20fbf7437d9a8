#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline const Recipe kLlama(
    "llama",
    [](Maker& m) {
      m.start("llama", {.tied = true});
      m.numbers("rope_freqs.weight", {kHead / 2}, 2, 1);
      while (m.next_layer()) {
        m.attention();
        m.feed_forward();
      }
    },
    Recipe::kThorough);

inline const Recipe kMixtral("mixtral", [](Maker& m) {
  m.start("llama");
  while (m.next_layer()) {
    m.attention();
    m.experts(kWidth, kHidden);
  }
});

inline const Recipe kInternlm2("internlm2", [](Maker& m) {
  m.start("internlm2", {.head = kNarrowHead});
  while (m.next_layer()) {
    m.attention();
    m.feed_forward();
  }
});

inline const Recipe kXverse("xverse", [](Maker& m) {
  m.start("xverse", {.head = kNarrowHead});
  while (m.next_layer()) {
    m.attention();
    m.feed_forward();
  }
});

}  // namespace quern::test::recipes
