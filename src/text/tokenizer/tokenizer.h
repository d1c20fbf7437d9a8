#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "gguf/metadata.h"
#include "text/marked_text.h"

namespace quern {

struct EncodeOptions {
  bool add_special = true;    // add BOS and EOS if the model wants them and the text has not brought its own
  bool parse_special = true;  // recognise control tokens; user-defined ones are recognised either way
};

// Turns text into a model's tokens and back. Any number of threads may share one.
class Tokenizer {
 public:
  // Copies what it needs from the `tokenizer.ggml` keys.
  explicit Tokenizer(const gguf::Metadata& metadata);
  ~Tokenizer();
  Tokenizer(Tokenizer&&) noexcept;
  Tokenizer& operator=(Tokenizer&&) noexcept;

  // Bytes that are not valid UTF-8 become byte tokens.
  std::vector<Token> encode(std::string_view text, EncodeOptions options = {}) const;

  // Markers such as `<|im_end|>` and `</think>` count as ordinary characters where they touch a literal range.
  std::vector<Token> encode(const MarkedText& marked, EncodeOptions options = {}) const;

  // For what a chat template has rendered. It gets a BOS token if the model wants one and the template wrote none, and
  // never an EOS token.
  std::vector<Token> encode_chat(const MarkedText& marked) const;

  // Of valid UTF-8, in bytes. Encoding takes some 60 bytes of memory for each of them, and finding it out does not.
  size_t longest_word(std::string_view text) const;

  // The bytes a token stands for, which may be part of a character. Hidden control tokens give none, and so do ids
  // outside the vocabulary, since a model's output matrix may have rows of padding.
  std::string_view piece(Token token, bool show_control = false) const;

  // The pieces of a whole text, less the spaces that SentencePiece adds when it encodes.
  std::string decode(std::span<const Token> tokens, bool show_control = false) const;

  // The token whose piece is exactly `text`.
  std::optional<Token> find(std::string_view text) const;

  int size() const;
  std::optional<Token> bos() const;
  std::optional<Token> eos() const;
  bool adds_bos() const;
  bool adds_eos() const;
  bool is_control(Token token) const;
  bool ends_generation(Token token) const;
  // Tokens that the model must never be allowed to choose.
  std::span<const Token> suppressed() const;

 private:
  struct Parts;
  std::unique_ptr<const Parts> parts_;
};

}  // namespace quern
