#pragma once

#include "support/maker.h"

namespace quern::test::recipes {

inline void qwen3(Maker& m, const std::string& family, bool tied = false) {
  m.start(family, {.tied = tied});
  if (family.starts_with("qwen3vl")) {
    m.list("rope.dimension_sections", {6, 5, 5, 0});
    m.sizes({{"n_deepstack_layers", 1}});
  }
  while (m.next_layer()) {
    m.attention();
    m.qk_norms();
    family.ends_with("moe") ? m.experts() : m.feed_forward();
  }
}

inline const Recipe kQwen3("qwen3", [](Maker& m) { qwen3(m, "qwen3"); });

inline const Recipe kQwen3moe("qwen3moe", [](Maker& m) { qwen3(m, "qwen3moe"); });

inline const Recipe kQwen3vl("qwen3vl", [](Maker& m) { qwen3(m, "qwen3vl"); });

inline const Recipe kQwen3vlmoe("qwen3vlmoe", [](Maker& m) { qwen3(m, "qwen3vlmoe"); });

}  // namespace quern::test::recipes
