// Qwen's per-layer embedding (PLE) of hashed n-grams, which the keys `ple.*` describe.
#pragma once

#include "models/builder.h"

namespace quern::models {

bool has_ngram_embedding(const Builder& layer);
// Adds it to each stream of hyper-connections, as far as it resembles that stream.
void add_ngram_embedding(const Builder& layer, Value streams);

}  // namespace quern::models
