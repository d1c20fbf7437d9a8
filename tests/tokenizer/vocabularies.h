// Small vocabularies for the tokenizer's tests.
#pragma once

#include <string>
#include <vector>

#include "support/testing.h"
#include "text/tokenizer/tokenizer.h"
#include "text/utf8.h"

namespace quern::test {

using Texts = std::vector<std::string>;

enum TokenType : int32_t { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

class VocabularyBuilder {
 public:
  // Starts with the 256 tokens for single bytes, each with its byte as id.
  explicit VocabularyBuilder(const std::string& model) {
    set("model", model);
    char32_t stand_in = 256;
    for (char32_t byte = 0; byte < 256; ++byte) {
      if (model == "gpt2") {
        std::string text;
        append_utf8(text, (byte > 32 && byte < 127) || (byte > 160 && byte != 173) ? byte : stand_in++);
        add({text});
      } else {
        add({fmt::format("<0x{:02X}>", static_cast<int>(byte))}, kByte);
      }
    }
  }

  // Each token scores lower than those before it.
  VocabularyBuilder& add(const Texts& texts, TokenType type = kNormal) {
    for (const std::string& text : texts) {
      scores_.push_back(-static_cast<float>(tokens.size()));
      tokens.push_back(text);
      types_.push_back(type);
    }
    return *this;
  }

  // Adds the merges and the tokens they make.
  VocabularyBuilder& merge(const Texts& pairs) {
    for (std::string pair : pairs) {
      merges_.push_back(pair);
      add({pair.erase(pair.find(' ', 1), 1)});
    }
    return *this;
  }

  VocabularyBuilder& set(const std::string& key, gguf::Value value) {
    keys_.set("tokenizer.ggml." + key, std::move(value));
    return *this;
  }

  gguf::Metadata metadata() const {
    gguf::Metadata metadata;
    metadata.set("tokenizer.ggml.tokens", tokens);
    metadata.set("tokenizer.ggml.token_type", types_);
    metadata.set("tokenizer.ggml.scores", scores_);
    metadata.set("tokenizer.ggml.merges", merges_);
    for (const auto& [key, value] : keys_.entries()) metadata.set(key, value);
    return metadata;
  }

  Tokenizer build() const { return Tokenizer(metadata()); }

  Texts tokens;

 private:
  std::vector<int32_t> types_;
  std::vector<float> scores_;
  Texts merges_;
  gguf::Metadata keys_;
};

// The pieces that a text is encoded as.
template <class Text>
Texts pieces(const Tokenizer& tokenizer, const Text& text, EncodeOptions options = {}) {
  Texts result;
  for (const Token token : tokenizer.encode(text, options)) result.emplace_back(tokenizer.piece(token, true));
  return result;
}

}  // namespace quern::test
