#pragma once

#include <vector>

#include "gguf/metadata.h"
#include "text/tokenizer/vocabulary.h"

namespace quern::tokenizer {

// The tokens that end a reply: those that the file names, and those that are known by their text, since many files
// name only one. The vocabulary learns that they are control tokens.
std::vector<Token> mark_endings(const gguf::Metadata& metadata, Vocabulary& vocabulary);

}  // namespace quern::tokenizer
