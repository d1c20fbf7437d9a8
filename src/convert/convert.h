#pragma once

#include <filesystem>
#include <string_view>

#include "quantize/mix.h"

namespace quern::convert {

// For a user who names no type: half the size of F16, and nearly as accurate.
inline constexpr std::string_view kDefaultConversion = "Q8_0";

// The mix that `name` stands for, in either case. Fails unless a checkpoint can be converted to it.
quantize::Mix conversion_type(std::string_view name);

// Fails if the small files in `folder` show that the checkpoint cannot be converted. Needs no weights.
void check_convertible(const std::filesystem::path& folder);

// Writes the Hugging Face checkpoint in `folder` as a GGUF file with the types of `mix`. The file appears only
// when it is whole. `name` becomes its general.name.
void convert_checkpoint(const std::filesystem::path& folder, const std::filesystem::path& output,
                        const quantize::Mix& mix, std::string_view name);

// Whether the checkpoint has a vision tower that can be converted. Needs no weights.
bool has_projector(const std::filesystem::path& folder);
// The same as `convert_checkpoint` for that, which makes llama.cpp's mmproj file.
void convert_projector(const std::filesystem::path& folder, const std::filesystem::path& output,
                       const quantize::Mix& mix, std::string_view name);
// The mix for the projector of a model in `mix`. A tower is small and sensitive, so it never gets fewer than 8 bits.
quantize::Mix projector_type(const quantize::Mix& mix);

}  // namespace quern::convert
