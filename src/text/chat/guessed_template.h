#pragma once

#include <string_view>

#include "gguf/metadata.h"

namespace quern {

struct GuessedTemplate {
  std::string_view name;
  std::string_view source;
};

// For a file without a chat template, as Ollama's often are: the format whose markers are in its vocabulary, or else
// ChatML.
GuessedTemplate guess_template(const gguf::Metadata& metadata);

}  // namespace quern
