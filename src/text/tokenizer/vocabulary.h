#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "gguf/metadata.h"
#include "text/tokenizer/spelling.h"

namespace quern::tokenizer {

constexpr Token kNoToken = -1;

// Hash tables pack token ids into this many bits.
constexpr int kTokenBits = 21;

enum class Kind : uint8_t {
  kNormal,
  kAdded,    // user-defined, but ordinary text: a run of spaces, a word, one of Gemma's HTML tags
  kMarker,   // user-defined, and gives a conversation its structure: </think>
  kControl,  // the same, but hidden in output: <|im_end|>
  kByte,     // stands in for one byte of a character that has no token
  kUnused,
};

// The bytes and kind of every token, and the way back from bytes to token.
class Vocabulary {
 public:
  Vocabulary(const gguf::Metadata& metadata, Spelling spelling);

  int size() const { return static_cast<int>(kinds_.size()); }
  bool contains(int64_t id) const { return id >= 0 && id < size(); }
  Spelling spelling() const { return spelling_; }

  Kind kind(Token token) const { return kinds_[token]; }
  std::string_view piece(Token token) const { return {&arena_[starts_[token]], starts_[token + 1] - starts_[token]}; }

  // Whether the encoding of ordinary text may hold this token.
  bool is_text(Token token) const { return kind(token) == Kind::kNormal || kind(token) == Kind::kAdded; }

  // Of several tokens with these bytes, a normal one is preferred.
  Token find(std::string_view bytes) const;
  Token find_text(std::string_view bytes) const;

  // `find` for up to kBatch texts, whose cache misses then overlap.
  static constexpr size_t kBatch = 96;
  void find_each(std::span<const std::string_view> texts, std::span<Token> tokens) const;

  // The token that the key `tokenizer.ggml.<name>_token_id` names.
  std::optional<Token> named(const gguf::Metadata& metadata, std::string_view name) const;

  // The same, or else the token `text`. Fails if there is neither.
  Token required(const gguf::Metadata& metadata, std::string_view name, std::string_view text) const;

  // In bytes, of the tokens that ordinary text may have.
  size_t longest_piece() const;

  // The tokens under a key that holds a list. Converters copy such lists whole, so ids of no token are dropped.
  std::vector<Token> listed(const gguf::Metadata& metadata, std::string_view key) const;

  // Whether HTML's tags are tokens, as in Gemma. Only then is <s> a tag; elsewhere it starts a sequence.
  bool covers_html() const { return covers_html_; }

  // Whether a token of the type "normal" has the form of <start_of_turn> or [INST]. Some fine-tuning tools lose the
  // types of such tokens.
  bool is_lost_marker(Token token) const;

  // For files that give the type "normal" or "user-defined" to a token that is known to be a control token.
  void treat_as_control(Token token);

 private:
  size_t slot_of(std::string_view bytes, uint64_t hash) const;
  void add_to_index(std::span<const Token> tokens);

  Spelling spelling_;
  bool covers_html_ = false;
  std::string arena_;
  std::vector<uint32_t> starts_;
  std::vector<Kind> kinds_;
  std::vector<uint32_t> slots_;  // 0 if free, or some bits of the hash above 1 + the token
};

}  // namespace quern::tokenizer
