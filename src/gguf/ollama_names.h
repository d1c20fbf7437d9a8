// Ollama's converter has names of its own for some architectures, keys and tensors. Where it only spells a key
// otherwise, models/keys.cpp knows that too.
#pragma once

#include <vector>

#include "formats/tensor.h"
#include "gguf/metadata.h"

namespace quern::gguf {

// Gives a file of Ollama's the names that llama.cpp's converter would have written. Any other stays as it is.
void translate_ollama_names(Metadata& metadata, std::vector<Tensor>& tensors);

}  // namespace quern::gguf
