#pragma once

#include "models/builder.h"

namespace quern::models {

// Once a model is built, fails if the file holds a key or tensor that nothing read and that could change the result.
void refuse_unused(const gguf::File& file, const Builder& model);

}  // namespace quern::models
