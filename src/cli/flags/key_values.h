#pragma once

#include <string>

#include "gguf/metadata.h"

namespace quern::cli {

// Reads KEY=TYPE:VALUE, or several between commas. A `str` runs on to the next comma that such an item follows.
void add_key_values(gguf::Metadata& keys, const std::string& list);

}  // namespace quern::cli
