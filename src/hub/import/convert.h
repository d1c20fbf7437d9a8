#pragma once

#include <filesystem>
#include <string_view>

#include "formats/weight_type.h"

namespace quern::hub {

// The type that `name` stands for, in either case. Fails unless a checkpoint can be converted to it.
WeightType conversion_type(std::string_view name);

// Writes the Hugging Face checkpoint in `folder` as a GGUF file whose matrices have type `type`. The file appears only
// when it is whole. `name` becomes its general.name.
void convert_checkpoint(const std::filesystem::path& folder, const std::filesystem::path& output, WeightType type,
                        std::string_view name);

}  // namespace quern::hub
