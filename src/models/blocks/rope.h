// Rotary position embeddings, from a file's keys.
#pragma once

#include "models/builder.h"

namespace quern::models {

// What a family knows about its RoPE that a file does not say.
struct RopeStyle {
  Rope::Pairing pairing = Rope::Pairing::kNeox;
  float default_base = 10000;
  float default_factor = 1;
  bool yarn_truncates = true;       // the default of `rope.scaling.yarn_truncate`
  bool yarn_scales_scores = false;  // DeepSeek's way: see `yarn_score_factor`
  int offset = 0;                   // a head's first feature that is rotated
};
// Converters reorder the rows of each head in Llama and its kin, so that neighbours form the pairs.
inline constexpr RopeStyle kAdjacentRope = {Rope::Pairing::kAdjacent};

// The key `rope.freq_base`, or another like it.
float read_rope_base(const Keys& keys, std::string_view key, float fallback);
// The key `rope.dimension_count`, or another like it: how many of a head's features are rotated.
int read_rope_width(const Keys& keys, std::string_view key, int head_width);

// Pair j has the frequency base^(-2j / width).
Rope read_plain_rope(const Builder& model, Rope::Pairing pairing, int width, float base);
// The same with the model's own width and base, scaled by its `rope_freqs` or LongRoPE factors and its linear or YaRN
// scaling. `base` replaces the model's.
Rope read_rope(const Builder& model, const RopeStyle& style, int head_width, std::optional<float> base = {});

// These return an index into Program::ropes.
int add_rope(const Builder& model, Rope rope);
inline int add_plain_rope(const Builder& model, Rope::Pairing pairing, int width, float base) {
  return add_rope(model, read_plain_rope(model, pairing, width, base));
}
inline int add_rope(const Builder& model, const RopeStyle& style, int head_width, std::optional<float> base = {}) {
  return add_rope(model, read_rope(model, style, head_width, base));
}
// For an entry that the last of `block` positions stores, and that is turned to the first of them.
int add_block_rope(const Builder& model, Rope rope, int block);
inline int add_rope(const Builder& model, Rope::Pairing pairing, int head_width, float default_base = 10000) {
  return add_rope(model, RopeStyle{pairing, default_base}, head_width);
}

// Where RoPE turns only a part of a head, YaRN's magnitude must reach the other part too. So DeepSeek leaves it out of
// the rotation, and multiplies scores by this.
float yarn_score_factor(const Keys& keys);

// The context for which the model was trained before its RoPE was scaled.
int original_context(const Builder& model);

}  // namespace quern::models
