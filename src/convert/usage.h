// A checkpoint's recommended sampling and pooling settings.
#pragma once

#include <filesystem>

#include "gguf/metadata.h"

namespace quern::convert {

// Sets the `general.sampling` keys and the tokens to suppress, from generation_config.json.
void import_sampling(const std::filesystem::path& folder, gguf::Metadata& metadata);

// The family's `pooling_type`, from the files of Sentence Transformers; 0 if there are none. Fails if they ask for
// steps that Quern lacks.
uint32_t read_pooling_type(const std::filesystem::path& folder);

}  // namespace quern::convert
