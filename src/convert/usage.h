// A checkpoint's recommended sampling settings.
#pragma once

#include <filesystem>

#include "gguf/metadata.h"

namespace quern::convert {

// Sets the `general.sampling` keys and the tokens to suppress, from generation_config.json.
void import_sampling(const std::filesystem::path& folder, gguf::Metadata& metadata);

}  // namespace quern::convert
