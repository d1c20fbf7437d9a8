#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "gguf/metadata.h"
#include "text/tokenizer/pre_tokenizers.h"
#include "text/tokenizer/vocabulary.h"

namespace quern::tokenizer {

// Encodes the text between special tokens. The vocabulary must outlive it.
class Encoder {
 public:
  virtual ~Encoder() = default;
  virtual void append(std::string_view text, std::vector<Token>& tokens) const = 0;
  // No stretch of `text` that is merged as a whole has more bytes than this.
  virtual size_t longest_word(std::string_view text) const = 0;
};

// The model `gpt2`: words found by patterns, merged from their bytes.
std::unique_ptr<Encoder> make_byte_encoder(const gguf::Metadata& metadata, const Vocabulary& vocabulary,
                                           const PreTokenizer& pre);

// The model `llama`: characters merged by score.
std::unique_ptr<Encoder> make_sentence_piece_encoder(const gguf::Metadata& metadata, const Vocabulary& vocabulary);

// The model `gemma4`, and `gpt2` with a few pre-tokenizers: the characters of each line, merged by a list of pairs.
std::unique_ptr<Encoder> make_line_encoder(const gguf::Metadata& metadata, const Vocabulary& vocabulary,
                                           const PreTokenizer& pre);

// The model `bert`: words cut into the longest pieces that there are.
std::unique_ptr<Encoder> make_word_piece_encoder(const gguf::Metadata& metadata, const Vocabulary& vocabulary);

// The model `t5`: the cut whose pieces have the highest sum of scores.
std::unique_ptr<Encoder> make_unigram_encoder(const gguf::Metadata& metadata, const Vocabulary& vocabulary);

}  // namespace quern::tokenizer
