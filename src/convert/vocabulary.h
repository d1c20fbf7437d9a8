// A tokenizer's tokens and rules, before added and special tokens.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "gguf/metadata.h"

namespace quern::convert {

// Numbered as in both GGUF and SentencePiece.
enum class TokenKind : int32_t { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

struct Piece {
  std::string text;  // empty for an id that no token has
  float score = 0;
  TokenKind kind = TokenKind::kNormal;
};

enum class Scheme {
  kByteLevel,      // merges bytes by rank
  kSentencePiece,  // merges characters by score
  kGemma4,         // merges characters by rank
  kWordPiece,
  kUnigram,
};

struct Vocabulary {
  Scheme scheme = Scheme::kSentencePiece;
  std::vector<Piece> pieces;
  std::vector<std::string> merges;  // for the schemes that go by rank
  std::string pre = "default";
  std::optional<bool> ignore_merges;  // set only if `pre` implies the opposite
  bool add_space_prefix = false;
  gguf::Metadata keys;  // that only its scheme has
};

// A stage of tokenizer.json is nothing, one step, or a sequence of steps.
std::vector<Json> steps_of(const Json& stage);

bool is_byte_level(const Json& tokenizer);
bool normalizes_to_nfc(const Json& tokenizer);
// Where a Metaspace step puts a space: "always", "first" or "never". Empty if there is no such step.
std::string prepend_scheme(const Json& tokenizer);

// From the contents of tokenizer.json. Every id must be below `rows`.
Vocabulary read_tokenizer_json(const Json& tokenizer, Scheme scheme, int64_t rows);

// The same for the two schemes that encoders use, or nothing if it has another.
std::optional<Vocabulary> read_encoder_vocabulary(const Json& tokenizer, int64_t rows);

// From tokenizer.model.
Vocabulary read_sentencepiece(const std::filesystem::path& path);

// From tiktoken.model, which does not say how text is split into words: `pre` is left for the caller to set.
Vocabulary read_tiktoken(const std::filesystem::path& path);

}  // namespace quern::convert
