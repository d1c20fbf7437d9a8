#pragma once

#include "models/builder.h"

namespace quern::models {

// Fills in Program::pooler, with the dense layers of an embedder or the head of a reranker.
void add_pooler(const Builder& model);

}  // namespace quern::models
