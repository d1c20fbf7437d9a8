#pragma once

#include <filesystem>
#include <string_view>

#include "formats/weight_type.h"

namespace quern::hub {

// For a user who names no type: half the size of F16, and nearly as accurate.
inline constexpr WeightType kDefaultConversion = WeightType::kQ8_0;

// The type that `name` stands for, in either case. Fails unless a checkpoint can be converted to it.
WeightType conversion_type(std::string_view name);

// Fails if config.json in `folder` shows that the checkpoint cannot be converted. Needs no weights.
void check_convertible(const std::filesystem::path& folder);

// Writes the Hugging Face checkpoint in `folder` as a GGUF file whose matrices have type `type`. The file appears only
// when it is whole. `name` becomes its general.name.
void convert_checkpoint(const std::filesystem::path& folder, const std::filesystem::path& output, WeightType type,
                        std::string_view name);

}  // namespace quern::hub
