#pragma once

#include "support/maker.h"
#include "support/recipes/deepseek2.h"

namespace quern::test::recipes {

// `own` says which layers have an indexer.
inline void deepseek32(Maker& m, const char* family, const std::vector<bool>& own, int top_k = 24) {
  deepseek2(m, {.family = family, .layers = static_cast<int>(own.size())});
  // GLM has no YaRN, and llama.cpp would give it another magnitude.
  for (const char* key : {"type", "factor", "yarn_log_multiplier"}) {
    if (m.model.family == "glm-dsa") m.model.erase(fmt::format("rope.scaling.{}", key));
  }
  for (m.index = 0; m.index < std::ssize(own); ++m.index) {
    if (!own[m.index]) continue;
    m.lightning_indexer(top_k);
    m.indexer_keys();
  }
}

inline const Recipe kDeepseek32("deepseek32", [](Maker& m) { deepseek32(m, "deepseek32", {true, true}); });

inline const Recipe kGlmDsa("glm_dsa", [](Maker& m) {
  const std::vector<bool> own = {true, true, false};
  deepseek32(m, "glm-dsa", own);
  m.model.set("attention.indexer.types", own);
});

// llama.cpp runs the head without its indexer, so the budget covers the recorded prompt.
inline const Recipe kGlmDsaMtp("glm_dsa_mtp", [](Maker& m) {
  deepseek32(m, "glm-dsa", {true, true, true}, 72);
  m.mtp_head();
});

}  // namespace quern::test::recipes
