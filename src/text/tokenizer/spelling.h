// How vocabulary files write the bytes of a token. Everything else in the tokenizer works on the bytes themselves.
#pragma once

#include <string>
#include <string_view>

namespace quern::tokenizer {

enum class Spelling {
  kByteLevel,  // one printable character for each byte, as in GPT-2
  kSpaceMark,  // U+2581 for a space, as in SentencePiece
};

// Appends the bytes that `spelled` stands for. Returns false if it breaks the spelling's rules, in which case the
// characters at fault stand for themselves.
bool append_unspelled(std::string& bytes, std::string_view spelled, Spelling spelling);

std::string spelled_byte_level(std::string_view bytes);

}  // namespace quern::tokenizer
