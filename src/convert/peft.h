#pragma once

#include "program/adapter.h"

namespace quern::convert {

inline constexpr const char* kPeftConfig = "adapter_config.json";
inline constexpr const char* kPeftWeights = "adapter_model.safetensors";

// Reads the LoRA adapter in a folder that PEFT has saved, with the names and the order of rows that `model` has. The
// model must be one that loads.
Adapter read_peft_adapter(const std::filesystem::path& folder, const gguf::File& model);

}  // namespace quern::convert
