#pragma once

#include <filesystem>

#include "base/json.h"
#include "gguf/metadata.h"

namespace quern::convert {

// Sets the `tokenizer.*` keys from the files in `folder`. The list of tokens is padded to the embedding matrix's
// `rows`.
void import_tokenizer(const std::filesystem::path& folder, const Json& config, int64_t rows, gguf::Metadata& metadata);

}  // namespace quern::convert
