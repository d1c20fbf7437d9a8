// The tokens that embedders and rerankers read.
#pragma once

#include "program/step.h"
#include "text/tokenizer/tokenizer.h"

namespace quern {

struct EncoderInput {
  std::vector<Token> tokens;
  int second_text = kNoSecondText;  // where the tokens of the second type begin
};

// Cuts a text's tokens to at most `limit`, and keeps the token that the model wants at the end.
void truncate(std::vector<Token>& tokens, int limit, const Tokenizer& tokenizer);

// A query, to be paired with each document: in the file's template for reranking, or else between separators. Neither
// text can spell a control token.
class RerankQuery {
 public:
  // `tokenizer` must outlive it. With a limit, the longer of the two texts is cut until a pair fits.
  RerankQuery(const gguf::Metadata& metadata, const Tokenizer& tokenizer, std::string_view query,
              std::optional<int> limit);

  EncoderInput with(std::string_view document) const;

 private:
  EncoderInput in_template(std::string_view query, std::string_view document) const;
  EncoderInput between_separators(std::span<const Token> query, std::span<const Token> document) const;

  const Tokenizer& tokenizer_;
  std::string template_;
  std::optional<int> limit_;
  std::string query_;
  std::vector<Token> query_tokens_;
};

}  // namespace quern
