// LoRA adapters, whatever they were read from.
#pragma once

#include <map>

#include "gguf/reader.h"
#include "program/program.h"

namespace quern {

struct Adapter : LoadedAdapter {
  std::map<std::string, LowRank> changes;  // by the name of the model's tensor
};

// Reads llama.cpp's format, for a model of this family.
Adapter read_gguf_adapter(const std::filesystem::path& path, std::string_view family);

// Hands each change to the ops that use its tensor of `model`. Fails if one does not fit, or no op can apply it.
void add_adapter(const Adapter& adapter, const gguf::File& model, Program& program);

}  // namespace quern
