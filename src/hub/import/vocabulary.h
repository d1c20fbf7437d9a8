// A tokenizer's tokens and rules, before added and special tokens.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "hub/json.h"

namespace quern::hub {

// Numbered as in both GGUF and SentencePiece.
enum class TokenKind : int32_t { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

struct Piece {
  std::string text;  // empty for an id that no token has
  float score = 0;
  TokenKind kind = TokenKind::kNormal;
};

struct Vocabulary {
  std::vector<Piece> pieces;
  bool byte_level = false;  // else SentencePiece
  // Byte-level only.
  std::string pre;
  std::vector<std::string> merges;
  // SentencePiece only.
  bool add_space_prefix = false;
};

bool is_byte_level(const Json& tokenizer);

// From the contents of tokenizer.json. Every id must be below `rows`.
Vocabulary read_tokenizer_json(const Json& tokenizer, int64_t rows);

// From tokenizer.model.
Vocabulary read_sentencepiece(const std::filesystem::path& path);

}  // namespace quern::hub
