// Rotary position embeddings, from a file's keys.
#pragma once

#include "models/builder.h"

namespace quern::models {

// The key `rope.freq_base`, or another like it.
float read_rope_base(const Keys& keys, std::string_view key, float fallback);
// The key `rope.dimension_count`, or another like it: how many of a head's features are rotated.
int read_rope_width(const Keys& keys, std::string_view key, int head_width);

// Pair j has the frequency base^(-2j / width). These return an index into Program::ropes.
int add_plain_rope(const Builder& model, Rope::Pairing pairing, int width, float base);
// The same with the model's own width and base, scaled by its `rope_freqs` and its linear or YaRN scaling.
int add_rope(const Builder& model, Rope::Pairing pairing, int head_width, float default_base = 10000,
             float default_factor = 1);

}  // namespace quern::models
