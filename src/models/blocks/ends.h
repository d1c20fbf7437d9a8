// The token embedding and the output head.
#pragma once

#include "models/builder.h"

namespace quern::models {

// Each token's row of the embedding table, times `scale`.
Value embed(const Builder& model, float scale = 1);

// logits = activation(output(norm(x))). The embedding table stands in for an output matrix that the file lacks.
void add_head(const Builder& model, Value x, const Norm& norm, Activation activation = {});

}  // namespace quern::models
