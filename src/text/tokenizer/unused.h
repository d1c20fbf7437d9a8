#pragma once

#include "gguf/metadata.h"

namespace quern::tokenizer {

// Fails if a `tokenizer.ggml` key that could change the tokens is set, and is not one that the tokenizer reads.
void refuse_unused(const gguf::Metadata& metadata);

}  // namespace quern::tokenizer
