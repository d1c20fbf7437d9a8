// The token embedding and the output head.
#pragma once

#include "models/builder.h"

namespace quern::models {

// Each token's row of the embedding table, times `scale`, as an op that writes `out`.
Embed read_embedding(const Builder& model, Value out, float scale = 1);
Value embed(const Builder& model, float scale = 1);
// A common scale of embeddings.
float root_of_width(const Builder& model);

// The soft cap that the key `final_logit_softcapping` states, if any.
Activation read_logit_cap(const Builder& model, float fallback = 0);
// logits = activation(scale * output(norm(x))). The embedding table stands in for an output matrix that the file lacks.
// An encoder ends with norm(x).
void add_head(const Builder& model, Value x, const std::optional<Norm>& norm, Activation activation = {},
              float scale = 1);

}  // namespace quern::models
