#pragma once

#include "support/maker.h"
#include "support/recipes/qwen3.h"
#include "support/recipes/qwen35.h"

namespace quern::test::recipes {

// Declares every matrix rotated that may be. The weights are random, so they serve as they are.
inline void rotate(Maker& m, bool with_signs) {
  const auto set = [&](const std::string& key, gguf::Value value) {
    m.model.metadata.set("prism.hadamard." + key, std::move(value));
  };
  std::vector<std::string> names;
  for (const auto& [name, weights] : m.model.tensors) {
    const bool is_large = weights.shape[0] >= 32 && weights.shape[1] >= 32;
    if (is_large && name != "token_embd.weight") names.push_back(name);
  }
  const bool tied = !m.model.tensors.contains("output.weight");
  set("version", uint32_t{tied ? 2U : 1U});
  set("tied_output", tied);
  set("block_size", uint32_t{32});
  set("transform", std::string("normalized-sylvester-walsh-hadamard"));
  set("axis", std::string("input-last-dimension"));
  set("weight_names", std::move(names));
  set("inverse_weight_names", std::vector<std::string>{"token_embd.weight"});
  set("sign_mode", std::string(with_signs ? "explicit" : "identity"));
  if (!with_signs) return;
  std::mt19937 random;
  std::vector<int32_t> signs(32 + 64 + 96 + 128);
  for (int32_t& sign : signs) sign = random() % 2 == 0 ? 1 : -1;
  set("sign_widths", std::vector<int32_t>{32, 64, 96, 128});
  set("sign_values", std::move(signs));
}

inline const Recipe kQwen35moeRotated(
    "qwen35moe_rotated",
    [](Maker& m) {
      qwen35(m, "qwen35moe", 2);
      rotate(m, true);
      m.model.metadata.set("prism.hadamard.gdn_v_grouped", true);
    },
    Recipe::kThorough);

inline const Recipe kQwen3Rotated("qwen3_rotated", [](Maker& m) {
  qwen3(m, "qwen3", /*tied=*/true);
  rotate(m, false);
});

}  // namespace quern::test::recipes
